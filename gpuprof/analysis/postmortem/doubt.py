"""Rules for when no cause is found: GPU memory is cleared, or the answer is unknown."""

from gpuprof.analysis.devices import BRIMFUL, FULL, NOISE, ROOMY
from gpuprof.analysis.postmortem.blame import leaked
from gpuprof.analysis.postmortem.growth import largest_leak, preallocator_of
from gpuprof.analysis.postmortem.pressure import is_bystander, load_on_the_device
from gpuprof.analysis.postmortem.scene import COARSE, JUST_BEFORE, LEAD_UP, Scene
from gpuprof.analysis.postmortem.signals import has_failed
from gpuprof.analysis.postmortem.verdict import (
    READ_THE_LOG,
    USE_RUN,
    Verdict,
    fullness,
    pid_of,
    subject_of,
)
from gpuprof.analysis.postmortem.watch import Fate
from gpuprof.analysis.wording import span_text
from gpuprof.model.sizes import size_text
from gpuprof.model.times import LATEST, Window, local_text

KEEP_RECORDING = "Keep an agent running, and see its log for why it stopped."

_MAY_BE_CAUGHT = "A program can catch the error and carry on, as a notebook does."
_RECORD_FINELY = "Record with 'gpuprof agent', which sees each process and every 10 ms."


def unseen(scene: Scene) -> Verdict:
    """For a victim that ended in a gap, or a device with no figures."""
    evidence = [gap_text(gap) for gap in scene.gaps_in(Window(scene.time, scene.time + 1))]
    advice = [READ_THE_LOG, KEEP_RECORDING]
    device, errors = scene.watch.device, scene.watch.device.field_errors
    if problem := device.error or errors.get("memory") or errors.get("processes"):
        evidence.append(f"The GPU could not be read: {problem}.")
        advice = ["Search dmesg for 'Xid', and run 'gpuprof doctor' there.", READ_THE_LOG]
    if scene.measured:
        evidence.append(f"When last seen, the GPU had {size_text(scene.free)} free.")
    summary = f"{subject_of(scene)} ended while nothing was recorded."
    if scene.fate is not Fate.VANISHED:
        summary = "The GPU's memory was not recorded then."
    verdict = Verdict("unknown", "low", summary, evidence, advice)
    return _with_any_leak(scene, verdict) if scene.measured else verdict


def cleared_by_probe(scene: Scene) -> Verdict | None:
    """The allocator did not fail, and the card left room for the libraries beside it."""
    if not (_was_served(scene) and scene.share(BRIMFUL) < scene.free <= scene.share(ROOMY)):
        return None
    return Verdict(
        "none",
        "medium",
        f"{subject_of(scene)} did not end for lack of GPU memory.",
        ["Its allocator served every request at the end.", fullness(scene)],
        [f"Read its own output: only a library's request over {size_text(scene.free)} could fail."],
        harmless=not has_failed(scene),
    )


def doubted_by_probe(scene: Scene, guess: Verdict | None) -> Verdict | None:
    """On a card with no room at all, a library may have failed where the allocator did not."""
    if guess is None or not _was_served(scene):
        return guess
    note = "Its allocator served every request at the end: read its own output for the error."
    return guess._replace(confidence="low", evidence=[*guess.evidence, note])


def _was_served(scene: Scene) -> bool:
    inside = scene.victim.inside if scene.victim else None
    if inside is not None and scene.uncaught is not None:
        return not scene.died_of_memory
    failures = inside.latest.failures if inside else None
    return failures == 0 or (failures is not None and scene.last_failure is not None)


def unexplained_ending(scene: Scene) -> Verdict:
    assert scene.victim is not None
    who, evidence = subject_of(scene), [fullness(scene)]
    advice = [READ_THE_LOG] + [USE_RUN] * (not has_failed(scene))
    if gaps := scene.gaps_in(scene.lead_up):
        summary = f"{who} ended just after a gap in the recording."
        return Verdict("unknown", "low", summary, [gap_text(gaps[-1])], [*advice, KEEP_RECORDING])
    if scene.died_of_memory:
        summary = f"{who} ran out of memory outside its allocator."
        return Verdict("unknown", "low", summary, evidence, advice)
    if scene.free > scene.share(ROOMY):
        return _between_samples(scene) or Verdict(
            "none",
            "medium" if scene.step >= COARSE else "high",
            f"{who} ended with GPU memory to spare.",
            evidence,
            [f"Read its own output: only a request over {size_text(scene.free)} could fail."],
            harmless=not has_failed(scene),
        )
    if (pool := preallocator_of(scene, scene.victim)) is not None:
        summary = f"{who} ended on a GPU that it filled on purpose."
        evidence.append(f"{pool.framework} takes its memory ahead of need, so that is no shortage.")
        advice = [READ_THE_LOG, pool.remedy]
        return Verdict("unknown", "low", summary, evidence, advice, harmless=not has_failed(scene))
    growth = scene.rise(scene.victim, JUST_BEFORE).size
    steady = growth < scene.share(NOISE)
    trend = "It had not grown just before." if steady else f"It had grown by {size_text(growth)}."
    minor = steady and scene.job_size < scene.share(FULL) and not has_failed(scene)
    harmless = minor or is_bystander(scene)
    leak = None if harmless else largest_leak(scene)
    if leak is None:
        evidence.append(trend)
    else:
        told = leaked(scene, leak)
        evidence.append(told.evidence[0])
        advice = [*told.advice, *advice]
    if not has_failed(scene):
        evidence.append("It may have ended normally: how it exited was not recorded.")
    evidence.append("The driver shows no failed request, and a large one needs much room.")
    summary = f"{who} ended on a {_how_full(scene)} GPU, with no sign of why."
    return Verdict("unknown", "low", summary, evidence, advice, harmless=harmless)


def without_ending(scene: Scene) -> Verdict:
    """For a device alone, or a process that was still there when the recording ended."""
    evidence = [fullness(scene)]
    if scene.victim is not None:
        summary = f"{subject_of(scene)} was still running when last seen."
        advice = ["If it failed later, that was not recorded.", READ_THE_LOG]
        verdict = Verdict("unknown", "low", summary, evidence, advice, harmless=True)
        return _with_any_leak(scene, verdict)
    if gaps := scene.gaps_in(scene.lead_up):
        summary = "The recording has a gap just before that time."
        return Verdict("unknown", "low", summary, [gap_text(gaps[-1])], [KEEP_RECORDING])
    if scene.free > scene.share(ROOMY):
        summary = "GPU memory was not short."
        return Verdict("none", "high", summary, evidence, [], harmless=not has_failed(scene))
    largest = next(iter(scene.sizes), None)
    if largest is not None and (pool := preallocator_of(scene, largest)) and not has_failed(scene):
        evidence.append(
            f"{pid_of(largest)} is {pool.framework}, which takes its memory ahead of need."
        )
        summary = "The GPU was full on purpose, which is no shortage."
        return Verdict("none", "medium", summary, evidence, [], harmless=True)

    used = scene.mark.device.used_bytes or 0
    released = used - (scene.watch.used.low(scene.time, scene.time + LEAD_UP) or 0)
    fell = released >= scene.share(FULL)
    leak = largest_leak(scene)
    if leak is not None and scene.free <= scene.share(FULL if fell else BRIMFUL):
        verdict = leaked(scene, leak)
    elif leak is None and not scene.sizes and (load := load_on_the_device(scene, released)):
        verdict = load
    elif (
        scene.sizes
        and not (fell or has_failed(scene))
        and all(h.fate is Fate.RUNNING for h in scene.sizes)
    ):
        return _all_still_running(scene)
    else:
        summary = f"The GPU was {_how_full(scene)}, but no process was seen to end."
        if not scene.sizes:
            summary = f"The GPU was {_how_full(scene)}, but its processes were not recorded."
        verdict = _with_any_leak(
            scene, Verdict("unknown", "low", summary, evidence, [READ_THE_LOG])
        )
    notes = [f"Then {size_text(released)} was released at once."] * fell
    if scene.sizes:
        notes.append(_MAY_BE_CAUGHT)
    advice = [*verdict.advice] + [_RECORD_FINELY] * (not scene.sizes)
    return verdict._replace(evidence=[*verdict.evidence, *notes], advice=advice)


def gap_text(gap: Window) -> str:
    length = "" if gap.until == LATEST else f" for {span_text(gap.until - gap.since)}"
    return f"Nothing was recorded{length} after {local_text(gap.since)}."


def _between_samples(scene: Scene) -> Verdict | None:
    """With far-apart samples, a shortage can come and go unseen."""
    assert scene.victim is not None
    if scene.step < COARSE:
        return None
    after = scene.victim.aftermath
    clash = after is not None and (after.used_bytes or 0) + scene.job_size > scene.capacity
    if clash:
        sign = "By the next sample, others held more than would have fitted beside it."
    elif (growth := scene.rise(scene.victim, scene.step).size) >= scene.free / 2:
        sign = f"It had just grown by {size_text(growth)}, and may have gone on."
    else:
        return None
    summary = f"{subject_of(scene)} ended between samples {span_text(scene.step)} apart."
    return Verdict(
        "unknown", "low", summary, [fullness(scene), sign], [READ_THE_LOG, _RECORD_FINELY]
    )


def _with_any_leak(scene: Scene, verdict: Verdict) -> Verdict:
    """One that is not shown to be the cause still needs mending."""
    if (leak := largest_leak(scene)) is None:
        return verdict
    told = leaked(scene, leak)
    return verdict._replace(
        evidence=[*verdict.evidence, told.evidence[0]], advice=[*told.advice, *verdict.advice]
    )


def _all_still_running(scene: Scene) -> Verdict:
    summary = f"Nothing had ended: the GPU was {_how_full(scene)}, and its processes ran on."
    evidence, advice = [fullness(scene)], ["'gpuprof report' shows their peaks and trends."]
    if scene.free <= scene.share(FULL):
        evidence.append(_MAY_BE_CAUGHT)
        advice.append("If one did print an error, give that to 'gpuprof why --log FILE'.")
    return _with_any_leak(scene, Verdict("unknown", "low", summary, evidence, advice))


def _how_full(scene: Scene) -> str:
    return "full" if scene.free <= scene.share(FULL) else "fairly full"
