"""From a scene to its post-mortem."""

from itertools import pairwise

from gpuprof.analysis.postmortem import doubt
from gpuprof.analysis.postmortem.pressure import by_pressure
from gpuprof.analysis.postmortem.result import Column, PostMortem, Timeline
from gpuprof.analysis.postmortem.scene import LATE_NEWS, Scene
from gpuprof.analysis.postmortem.signals import by_signals, exit_evidence, survival_evidence
from gpuprof.analysis.postmortem.verdict import Verdict, fullness
from gpuprof.analysis.postmortem.watch import Fate, Holder
from gpuprof.analysis.split import Split
from gpuprof.model.times import MINUTE, SECOND, Window

TIMELINE_SPAN = 5 * MINUTE
_COLUMNS = 64


def explain(scene: Scene, *, with_timeline: bool = True) -> PostMortem:
    verdict = _judge(scene)
    evidence = [*exit_evidence(scene), *verdict.evidence]
    if verdict.cause in ("host_memory", "gpu_fault") and scene.measured:
        evidence.append(fullness(scene))
    if scene.failure is None or verdict.cause == "none":
        evidence += survival_evidence(scene)
    return PostMortem(
        cause=verdict.cause,
        confidence=verdict.confidence,
        summary=verdict.summary,
        evidence=tuple(evidence),
        advice=tuple(verdict.advice),
        harmless=verdict.harmless,
        time_micros=scene.time,
        host=scene.latest.host,
        simulated=scene.latest.simulated,
        device=scene.device(),
        victim=scene.process_of(scene.victim) if scene.victim else None,
        culprit=scene.process_of(verdict.culprit) if verdict.culprit else None,
        timeline=_timeline(scene, verdict) if with_timeline else None,
        requested_bytes=verdict.requested_bytes,
        split=verdict.split or _split(scene),
    )


def _judge(scene: Scene) -> Verdict:
    verdict = by_signals(scene)
    # A job that hangs after its error, or that runs out of RAM, is then killed from outside.
    outweighed = verdict is None or (verdict.cause in ("none", "unknown") and not verdict.harmless)
    if outweighed and (scene.failure is not None or scene.told is not None):
        # Few scenes need the diagnosis, and the agent has no memory to spare for it.
        from gpuprof.analysis.postmortem.allocation import by_allocation

        return by_allocation(scene)
    if verdict is not None:
        return verdict
    if scene.fate is Fate.VANISHED or not scene.measured:
        return doubt.unseen(scene)
    if scene.fate is Fate.RUNNING:
        return doubt.without_ending(scene)
    return (
        doubt.cleared_by_probe(scene)
        or doubt.doubted_by_probe(scene, by_pressure(scene))
        or doubt.unexplained_ending(scene)
    )


def _split(scene: Scene) -> Split | None:
    pid = scene.victim and scene.victim.process.pid
    process = next((p for p in scene.mark.device.processes if p.pid == pid), None)
    if process is None or process.allocator is None:
        return None
    return Split.of(process.allocator, process.used_bytes)


def _timeline(scene: Scene, verdict: Verdict) -> Timeline | None:
    span = max(TIMELINE_SPAN, (scene.time - (verdict.began or scene.time)) * 9 // 8)
    span = min(span, scene.time - scene.watch.first)
    if span < SECOND // 2 or not scene.measured:
        return None
    since, until = scene.time - span, scene.time + min(span // 16, LATE_NEWS)
    if scene.fate is not Fate.VANISHED:
        until = min(until, max(scene.time, scene.latest.time_micros))
    edges = [since + (until - since) * place // _COLUMNS for place in range(_COLUMNS + 1)]
    culprit = None if verdict.culprit is scene.victim else verdict.culprit
    slices = (Window(start, end - 1) for start, end in pairwise(edges))
    return Timeline(since, until, tuple(_column(scene, culprit, part) for part in slices))


def _column(scene: Scene, culprit: Holder | None, part: Window) -> Column | None:
    used = scene.watch.used.high(*part)
    blind = any(g.since < part.since and g.until > part.until for g in scene.gaps_in(part))
    if used is None or blind or part.since > scene.latest.time_micros:
        return None
    victim_size, culprit_size = (
        min(used, holder.track.high(*part) or 0) if holder else 0
        for holder in (scene.victim, culprit)
    )
    return Column(used, victim_size, min(culprit_size, used - victim_size))
