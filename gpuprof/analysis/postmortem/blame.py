"""The verdict for each cause of a shortage, once a rule has picked it: evidence, advice, doubt."""

from gpuprof.analysis.devices import BRIMFUL, FULL, NOISE
from gpuprof.analysis.postmortem.growth import Leaked, preallocator_of
from gpuprof.analysis.postmortem.result import Confidence
from gpuprof.analysis.postmortem.scene import JUST_BEFORE, Rise, Scene
from gpuprof.analysis.postmortem.signals import has_failed
from gpuprof.analysis.postmortem.verdict import (
    Verdict,
    before_end,
    fullness,
    growth_text,
    pid_of,
    push_text,
    subject_of,
)
from gpuprof.analysis.postmortem.watch import Holder
from gpuprof.analysis.wording import span_text
from gpuprof.model.sizes import size_text
from gpuprof.model.times import HOUR, MINUTE, SECOND, Window

_PROMPT = 30 * SECOND
USE_LESS = (
    "Use a smaller batch or sequence, lower precision, activation checkpointing or sharding, "
    "or move to a larger GPU."
)


def leaked(scene: Scene, leak: Leaked) -> Verdict:
    culprit, victim = leak.holder, scene.victim
    if victim is None:
        summary = "A leak filled the GPU."
    else:
        whose = "it" if culprit is None or culprit in scene.job else "a neighbour"
        summary = f"{subject_of(scene)} ran out of GPU memory: {whose} leaked."
    period, per = (MINUTE, "a minute") if leak.is_brief else (HOUR, "an hour")
    rate = f"{size_text(leak.bytes_per_second * period / SECOND)} {per}"
    what = "Use" if culprit is None else pid_of(culprit) + "'s tensors" * leak.in_tensors
    growth = (
        f"{what} crept up by {size_text(leak.size)} in "
        f"{span_text((leak.stalled_at or scene.time) - leak.since)}, at {rate}."
    )
    advice = (
        f"Find what {pid_of(culprit) if culprit else 'the program'} keeps from step to "
        "step, such as tensors in a list or a cache with no limit. A larger GPU only delays this."
    )
    sure = scene.free <= scene.share(BRIMFUL) and victim is not None and not leak.stalled_at
    evidence = [growth]
    if leak.stalled_at is not None:
        level_for = span_text(scene.time - leak.stalled_at)
        evidence.append(f"It then stayed level for {level_for}, with no room left to grow.")
    if leak.source_line is not None:
        evidence.append(f"What grew the most was allocated at {leak.source_line}.")
    elif leak.in_tensors:
        advice += " 'gpuprof run --stacks' names the line."
    if leak.is_brief:
        evidence.append("The climb was short: a long generation or a slow load can look the same.")
    evidence.append(fullness(scene))
    return Verdict(
        "leak", "high" if sure else "medium", summary, evidence, [advice], culprit, began=leak.since
    )


def pushed_out(scene: Scene, push: Rise, peak: int | None, room: int) -> Verdict:
    evidence = [push_text(scene, push), fullness(scene)]
    if peak is not None and scene.victim is not None and room < 0:
        evidence.append(
            f"{pid_of(scene.victim)} often peaked at {size_text(peak)}, which no longer fitted."
        )
    return Verdict(
        "other_process",
        _confidence(scene, push, room, proven=room < 0),
        f"{subject_of(scene)} ran out of GPU memory: a neighbour took it.",
        evidence,
        about_a_neighbour(scene, push.holder),
        push.holder,
        began=push.began,
    )


def crowded_out(scene: Scene, own: Rise) -> Verdict:
    tenant = scene.neighbours[0]
    held = f"{pid_of(tenant)} already held {size_text(scene.sizes[tenant])}."
    return Verdict(
        "other_process",
        "low" if _may_have_finished(scene, own) else "medium",
        f"{subject_of(scene)} ran out of GPU memory: a neighbour held it.",
        [held, _own_growth(scene, own), fullness(scene)],
        about_a_neighbour(scene, tenant),
        tenant,
    )


def too_large(scene: Scene, own: Rise) -> Verdict:
    who = "It" if len(scene.job) == 1 else f"The job's {len(scene.job)} processes there"
    others = scene.capacity - scene.free - scene.job_size
    alone = not scene.neighbours and others < scene.share(NOISE)
    beside = "with no neighbour" if alone else f"and all others {size_text(others)}"
    evidence = [f"{who} held {size_text(scene.job_size)}, {beside}.", fullness(scene)]
    if own.size >= scene.share(NOISE):
        evidence.insert(0, _own_growth(scene, own))
    confidence = "medium" if others > scene.share(FULL) else _confidence(scene, own, scene.free)
    return Verdict(
        "too_large",
        "low" if own.arrived and _may_have_finished(scene, own) else confidence,
        f"{subject_of(scene)} ran out of GPU memory: it is too large.",
        evidence,
        [USE_LESS],
        scene.victim,
    )


def _may_have_finished(scene: Scene, own: Rise) -> bool:
    """It had room to spare, and nothing shows that it ended as soon as it had grown."""
    # One that was seen to climb may have gone on climbing after its last sample.
    level_for = scene.time - own.reached_at - (scene.step if own.took else 0)
    return level_for > _PROMPT and scene.free > scene.share(BRIMFUL) and not has_failed(scene)


def _own_growth(scene: Scene, own: Rise) -> str:
    if own.arrived:
        when = before_end(scene, own.holder.first)
        return f"{pid_of(own.holder)} started {when}, and grew to {size_text(own.size)}."
    return growth_text(scene, own)


def about_a_neighbour(scene: Scene, neighbour: Holder) -> list[str]:
    process = neighbour.process
    owner = f" (user {process.user})" if process.user else ""
    advice = [f"Move {pid_of(neighbour)}{owner} to another GPU, or cap its memory."]
    if (preallocator := preallocator_of(scene, neighbour)) is not None:
        advice.append(preallocator.remedy)
    return advice


def _confidence(scene: Scene, rise: Rise, room: int, *, proven: bool = False) -> Confidence:
    delay = scene.time - rise.reached_at - scene.step
    signs = (
        (proven or has_failed(scene))
        + (room <= scene.share(BRIMFUL))
        + (room <= scene.share(FULL))
        + (delay <= _PROMPT)
        + (delay <= JUST_BEFORE)
        - 2 * bool(scene.gaps_in(Window(rise.reached_at - 1, scene.time)))
    )
    return "high" if signs >= 4 else "medium" if signs >= 2 else "low"
