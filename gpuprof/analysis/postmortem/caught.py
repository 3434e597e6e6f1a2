"""A failed allocation that no ending goes with: the program caught it, or hangs."""

from dataclasses import replace

from gpuprof.analysis.postmortem.explain import explain
from gpuprof.analysis.postmortem.result import PostMortem
from gpuprof.analysis.postmortem.scene import LATE_NEWS, LEAD_UP, Scene
from gpuprof.analysis.postmortem.survey import FailureLead, Survey
from gpuprof.analysis.postmortem.verdict import subject_of
from gpuprof.analysis.postmortem.watch import Fate
from gpuprof.analysis.wording import span_text
from gpuprof.model.times import LATEST, iso


def latest(survey: Survey, ending: PostMortem | None) -> FailureLead | None:
    """One that is a better answer to "the latest shortage" than this ending."""
    failure = max(survey.failures, key=lambda f: (not f.succeeded, f.lead.time), default=None)
    return failure if failure and _is_news(failure, ending) else None


def nearest(survey: Survey, ending: PostMortem | None, time: int) -> FailureLead | None:
    """One that is a better answer about this time than this ending."""
    failure = min(survey.failures, key=lambda f: abs(f.lead.time - time), default=None)
    return failure if failure and _is_nearer(failure, ending, time) else None


def _is_news(failure: FailureLead, ending: PostMortem | None) -> bool:
    if ending is None or ending.harmless or ending.cause == "none":
        return True
    if failure.succeeded:
        return False
    if ending.found_cause or ending.requested_bytes is not None:
        # The other ranks of a job may fail for the same reason, a little later.
        return failure.lead.time > (ending.time_micros or 0) + LEAD_UP
    return True


def _is_nearer(failure: FailureLead, ending: PostMortem | None, time: int) -> bool:
    if ending is None or ending.time_micros is None:
        return True
    if time == failure.lead.time:  # as a suggested command gives it
        return not _is_the_cause_of(ending, failure)
    if ending.requested_bytes is not None and time >= ending.time_micros - LATE_NEWS:
        return False
    return abs(failure.lead.time - time) < abs(ending.time_micros - time)


def _is_the_cause_of(ending: PostMortem, failure: FailureLead) -> bool:
    pids = {process and process.pid for process in (ending.victim, failure.lead.process)}
    return (
        len(pids) == 1 and ending.found_cause and ending.requested_bytes == failure.requested_bytes
    )


def post_mortem_of(scene: Scene, failure: FailureLead, *, asked: bool) -> PostMortem:
    """Unless it is the very moment that was asked about, a clean exit clears the failure."""
    assert scene.victim is not None
    found, victim, inside = explain(scene), scene.victim, scene.victim.inside
    went_on = bool(inside and scene.failure and inside.went_on_after(scene.failure, victim.left))
    # A script that ran on for long has the status of a later line.
    ran_on = failure.exit is not None and failure.exit.time - victim.left > LATE_NEWS
    succeeded = failure.succeeded and (went_on or not ran_on)
    survived = (succeeded or went_on) if failure.fatal is None else not failure.fatal
    if succeeded and not asked:
        return replace(
            found,
            cause="none",
            confidence="high",
            summary=f"{subject_of(scene)} caught a failed allocation, and ended normally.",
            evidence=("The command exited with status 0.", *found.evidence[:1]),
            advice=(f"To explain that failure: gpuprof why --at {iso(scene.time)}",),
            harmless=True,
            survived=True,
            culprit=None,
        )
    if survived:
        found = replace(found, summary=f"{found.summary} It carried on.", survived=True)
    if succeeded:
        outcome = "The program caught the error, and ended normally."
    elif victim.left != LATEST:
        delay = span_text(victim.left - scene.time)
        outcome = f"It ended {delay} after the error{', which it had caught' * survived}."
    elif victim.fate is Fate.RUNNING and victim in scene.watch.present.values():
        outcome = f"It was still there {span_text(scene.latest.time_micros - scene.time)} later."
    else:
        return found
    return replace(found, evidence=(*found.evidence, outcome))
