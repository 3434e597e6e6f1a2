"""Rules for a device that was short of memory: whose doing was it?

A full device alone proves nothing, as many jobs fill theirs and end well. Each rule needs a change
that led up to the end.
"""

from gpuprof.analysis.postmortem.growth import Leaked, largest_leak, preallocator_of
from gpuprof.analysis.postmortem.result import Confidence
from gpuprof.analysis.postmortem.scene import BRIMFUL, FULL, HABIT, NOISE, ROOMY, Rise, Scene
from gpuprof.analysis.postmortem.signals import has_failed
from gpuprof.analysis.postmortem.verdict import (
    Verdict,
    before_end,
    fullness,
    growth_text,
    pid_of,
    subject_of,
)
from gpuprof.analysis.postmortem.watch import Holder
from gpuprof.analysis.wording import span_text
from gpuprof.model.sizes import size_text
from gpuprof.model.times import HOUR, MINUTE, SECOND, Window

JUST_BEFORE = 90 * SECOND
_LATELY = 10 * MINUTE
_PROMPT = 30 * SECOND
_LARGE_TENANT = 0.25
_USE_LESS = (
    "Use a smaller batch or sequence, lower precision, activation checkpointing or sharding, "
    "or move to a larger GPU."
)


def is_bystander(scene: Scene) -> bool:
    """It held so little that the room left would have served it twice over."""
    return scene.free > max(scene.job_size, scene.share(BRIMFUL)) and not has_failed(scene)


def by_pressure(scene: Scene) -> Verdict | None:
    """For a victim that was seen to end."""
    assert scene.victim is not None
    peak = scene.usual_peak()
    room = scene.free - (peak - scene.sizes[scene.victim] if peak else 0)
    if room > scene.share(BRIMFUL):
        peak, room = None, scene.free
    unseen = scene.unseen_growth()
    if not room - unseen <= scene.share(FULL) < room:
        return _blame(scene, peak, room)
    if (verdict := _blame(scene, peak, max(0, room - unseen))) is None:
        return None
    climb = (
        f"When last seen, use was rising by {size_text(unseen)} a sample: enough to fill the GPU "
        f"in the {span_text(scene.step)} to the next."
    )
    confidence: Confidence = "low" if verdict.confidence == "low" else "medium"
    return verdict._replace(confidence=confidence, evidence=[*verdict.evidence, climb])


def load_on_the_device(scene: Scene, released: int) -> Verdict | None:
    """With no process to go by: use climbed until the GPU was full, and then all of it went."""
    used = scene.mark.device.used_bytes or 0
    pace = scene.pace(scene.watch.used, used, scene.time - MINUTE, MINUTE)
    unseen = pace * min(1, (scene.mark.until - scene.mark.since) / MINUTE)
    crowded = used - released >= scene.share(_LARGE_TENANT)
    if not pace or crowded or scene.free - unseen > scene.share(FULL):
        return None
    return Verdict(
        "too_large",
        "medium" if scene.free <= scene.share(FULL) else "low",
        "A job grew until the GPU was full, and ended: it is too large.",
        [f"Use was still rising by {size_text(pace)} a minute.", fullness(scene)],
        [_USE_LESS],
    )


def _blame(scene: Scene, peak: int | None, room: int) -> Verdict | None:
    """`room` is what was left for the victim, beyond its usual `peak` if that counts."""
    assert scene.victim is not None
    if room > scene.share(ROOMY) or (peak is None and is_bystander(scene)):
        return None
    full = room <= scene.share(FULL)
    # A pool grows once, as it starts, and is then safe from neighbours.
    pooled = preallocator_of(scene, scene.victim) is not None
    if pooled and room > scene.share(BRIMFUL) and not has_failed(scene):
        return None

    rises = [scene.rise(holder, JUST_BEFORE) for holder in scene.job]
    own = max(rises, key=lambda rise: rise.size)._replace(size=sum(rise.size for rise in rises))
    grew = own.size >= scene.share(NOISE)
    spans = (JUST_BEFORE, _LATELY, HABIT)[: 3 if peak else 2 if full and not pooled else 1]
    push = _push(scene, spans, room / 2 if full else room)
    leak = largest_leak(scene) if full else None
    crowded = scene.capacity - scene.free - scene.job_size >= scene.share(_LARGE_TENANT)
    # Its own growth is the lesser cause beside a large tenant, or if it had stopped in time.
    excused = crowded or (push is not None and push.reached_at > own.reached_at)
    blame = own.size if grew and not excused else 0

    if leak is not None and leak.size >= max(blame, push.size if push else 0, room):
        return leaked(scene, leak)
    if push is not None and push.size >= blame:
        return _pushed_out(scene, push, peak, room)
    if full and (verdict := _unlisted_tenant(scene, own.size, crowded and grew)):
        return verdict
    if full and grew and crowded and scene.neighbours:
        return _crowded_out(scene, own)
    if full and not crowded and (has_failed(scene) or (grew and not pooled)):
        return _too_large(scene, own)
    return None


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


def _push(scene: Scene, spans: tuple[int, ...], least: float) -> Rise | None:
    """The neighbour that took the most, in the shortest span in which any took enough."""
    for span in spans:
        rises = (scene.rise(holder, span) for holder in scene.neighbours)
        push = max(rises, key=lambda rise: rise.size, default=None)
        if push is not None and push.size >= max(least, scene.share(NOISE)):
            # It may have begun earlier, and still be growing.
            return max(push, scene.rise(push.holder, _LATELY), key=lambda rise: rise.size)
    return None


def _pushed_out(scene: Scene, push: Rise, peak: int | None, room: int) -> Verdict:
    who = pid_of(push.holder)
    if push.arrived:
        change = f"{who} arrived {before_end(scene, push.holder.first)}, and took "
        change += f"{size_text(push.size)}."
    else:
        change = growth_text(scene, push)
    evidence = [change, fullness(scene)]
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
        began=push.holder.first if push.arrived else push.reached_at,
    )


def _crowded_out(scene: Scene, own: Rise) -> Verdict:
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


def _unlisted_tenant(scene: Scene, own_rise: int, crowded_out: bool) -> Verdict | None:
    size = min(scene.unlisted, scene.lasting_unlisted())
    if size < max(scene.share(BRIMFUL), scene.free):
        return None
    used = scene.mark.device.used_bytes or 0
    rise = scene.gain(scene.watch.used, used, scene.time - JUST_BEFORE - scene.step)
    largest = all(size > scene.sizes[holder] for holder in scene.neighbours)
    if rise - own_rise < max(scene.share(BRIMFUL), own_rise) and not (crowded_out and largest):
        return None
    return Verdict(
        "other_process",
        "medium",
        f"{subject_of(scene)} ran out of GPU memory: an unseen neighbour held it.",
        [f"{size_text(size)} belonged to no listed process, and outlasted it.", fullness(scene)],
        ["Run 'gpuprof doctor' there: a container may hide the host's other processes."],
    )


def _too_large(scene: Scene, own: Rise) -> Verdict:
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
        [_USE_LESS],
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
