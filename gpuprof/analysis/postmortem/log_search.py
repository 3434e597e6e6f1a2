"""Finds the recorded failure that a job's log tells of, and explains it from both."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpuprof.allocators.diagnosis import diagnose
from gpuprof.allocators.logs.message import OomMessage
from gpuprof.allocators.logs.reader import main_message
from gpuprof.analysis.postmortem import log_check
from gpuprof.analysis.postmortem.explain import explain
from gpuprof.analysis.postmortem.query import Query
from gpuprof.analysis.postmortem.result import LogCheck, PostMortem
from gpuprof.analysis.postmortem.scan import survey_of
from gpuprof.analysis.postmortem.scene import Scene
from gpuprof.analysis.postmortem.search import Search
from gpuprof.analysis.postmortem.survey import Lead, Survey, distinct, is_suspect
from gpuprof.analysis.postmortem.watch import Fate

_MAX_REPLAYS = 8  # of each kind of lead
_NO_MESSAGE = "The log has no out-of-memory message."
_WHOLE_LOG = "Give the job's whole output, with its standard error."


def search_with_log(
    recordings: Sequence[Path], query: Query, messages: Sequence[OomMessage]
) -> PostMortem:
    search = Search(recordings, query)
    if not messages:
        return _without_message(search.find() if recordings else None)
    first = main_message(messages)
    if recordings:
        found = _with_recordings(recordings, query, search, messages)
    else:
        found = log_check.from_the_log_alone(first)
    own = [one for one in messages if (one.rank, one.device) == (first.rank, first.device)]
    last = main_message(own[::-1])
    if found.time_micros is not None or found.log is None or found.log.line == last.line:
        return found
    cause = diagnose(last.figures).cause
    note = f"The job may have caught this error: its last, on line {last.line}, suggests {cause}."
    return replace(found, evidence=(*found.evidence, note))


def _with_recordings(
    recordings: Sequence[Path], query: Query, search: Search, messages: Sequence[OomMessage]
) -> PostMortem:
    message, last = main_message(messages), main_message(messages[::-1])
    asked = bool(query.named) or query.at is not None
    match = None
    if not asked:
        survey = survey_of(recordings, query.window, lambda lead, _: lead.process is not None)
        match = _best_match(survey, search, message)
        later = None if last is message else _best_match(survey, search, last)
        if later is not None and (match is None or _gives_way(match, later)):
            message, match = last, later
    found = match or search.find()
    if asked:
        # A log of many ranks has an error for each.
        message = max((message, *messages), key=lambda one: log_check.likeness(one, found))
    elif match is None and not _may_be_the_same(message, found):
        return _unmatched(message, found)
    if not log_check.fits(message, found):
        return _kept_apart(search, found, message) if asked else _unmatched(message, found)
    if found.victim is None and not (message.is_vague and found.found_cause):
        if found.cause == "leak" and log_check.likeness(message, found) >= 0:
            return log_check.checked(message, found, found)
        return _unmatched(message, found)
    return log_check.checked(message, found, _retold(search, found, message))


def _gives_way(found: PostMortem, later: PostMortem) -> bool:
    """Its process carried on, or had the later error too."""
    pids = {one.victim and one.victim.pid for one in (found, later)}
    return found.survived or (len(pids) == 1 and found.time_micros != later.time_micros)


def _kept_apart(search: Search, found: PostMortem, message: OomMessage) -> PostMortem:
    """For a failure that the user named, and a log whose figures are not those recorded."""
    unseen = not found.found_cause and log_check.is_of_the_card(message, found)
    if unseen and _retold(search, found, message).found_cause:
        return _unmatched(message, found)  # it may have come and gone between two samples
    return log_check.set_aside(message, found)


def _retold(search: Search, found: PostMortem, message: OomMessage) -> PostMortem:
    """Again with the log's figures, unless the probe's own have settled it."""
    if (scene := search.scene_of(found)) is None:
        return found
    request = message.figures.requested_bytes
    if (failure := scene.failure) is not None:
        if failure.oom.requested_bytes is None and request is not None:  # JAX's dump has none
            scene.failure = replace(failure, oom=failure.oom._replace(requested_bytes=request))
            found = search.again(found, scene)
        if found.cause != "unknown":
            return found
    elif request is not None and _outlived(scene, request):
        return found
    if message.is_vague and found.found_cause and message.figures.requested_bytes is None:
        return found
    scene.failure, scene.last_failure, scene.told = None, None, message.figures
    return explain(scene)


def _outlived(scene: Scene, request: int) -> bool:
    """Whether the probe saw this request fail, though no failure ended the victim."""
    pid = scene.victim and scene.victim.process.pid
    sizes = (failure.oom.requested_bytes for failure in scene.watch.failures if failure.pid == pid)
    return any(size is None or log_check.is_same_figure(request, size) for size in sizes)


def _best_match(survey: Survey, search: Search, message: OomMessage) -> PostMortem | None:
    """Summaries pick a few leads, and a replay of each decides. Of equals, the latest."""
    asked, own = message.figures.requested_bytes, log_check.own_size(message.figures)

    def promise(lead: Lead) -> tuple[bool, bool, bool, int]:
        named = lead.process is not None and log_check.is_named(message, lead.process)
        near = own is not None and log_check.is_near(own, lead.last_peak or 0)
        return named, near, is_suspect(lead, survey), lead.time

    failures = [
        failure
        for failure in survey.failures
        if asked and log_check.is_same_figure(asked, failure.requested_bytes or 0)
    ]
    failures.sort(key=lambda failure: -failure.lead.time)
    leads = [
        lead
        for lead in distinct(survey)
        if promise(lead)[0] or (lead.fate is not Fate.RUNNING and any(promise(lead)[:3]))
    ]
    leads.sort(key=promise, reverse=True)
    candidates = [search.of_lead(lead, survey) for lead in leads[:_MAX_REPLAYS]]
    candidates += [search.of_failure(failure, survey) for failure in failures[:_MAX_REPLAYS]]

    def merit(found: PostMortem) -> tuple[int, bool, int]:
        return log_check.likeness(message, found), not found.harmless, found.time_micros or 0

    fitting = (found for found in candidates if found and log_check.fits(message, found))
    best = max(fitting, key=merit, default=None)
    return best if best is not None and merit(best)[0] > 0 else None


def _may_be_the_same(message: OomMessage, found: PostMortem) -> bool:
    if message.figures.scope == "host":
        return found.cause == "host_memory"
    return (found.survived or not found.harmless) and log_check.likeness(message, found) >= 0


def _unmatched(message: OomMessage, found: PostMortem) -> PostMortem:
    alone = log_check.from_the_log_alone(message)
    notes = ["No recorded failure matches the log, so this rests on the log alone."]
    differences = [] if found.harmless else list(log_check.disagreements(message, found))
    if found.found_cause:
        notes.append(f"The recording has another: {found.summary}")
    return replace(
        alone,
        evidence=(*alone.evidence, *notes, *differences),
        log=LogCheck(alone.cause, message.line, False if differences else None),
    )


def _without_message(found: PostMortem | None) -> PostMortem:
    if found is None:
        log = LogCheck("none", None, None)
        return PostMortem(
            cause="unknown", confidence="low", summary=_NO_MESSAGE, advice=(_WHOLE_LOG,), log=log
        )
    # The kernel's OOM killer and a GPU fault leave no such message.
    expected = found.found_cause and found.cause not in ("host_memory", "gpu_fault")
    guessed = expected and found.requested_bytes is None
    return replace(
        found,
        confidence="low" if guessed else found.confidence,
        evidence=(f"{_NO_MESSAGE} This rests on the recording alone.", *found.evidence),
        advice=(*found.advice, *[_WHOLE_LOG] * expected),
        log=LogCheck("none", None, None if found.cause == "unknown" else not expected),
    )
