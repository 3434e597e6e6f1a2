"""What the hours before a scene show: who leaked, and who takes its memory ahead of need."""

from itertools import pairwise
from typing import NamedTuple

from gpuprof.analysis import preallocation
from gpuprof.analysis.devices import BRIMFUL
from gpuprof.analysis.leaks import (
    LEAST_MINUTES,
    LEAST_RISE,
    Leak,
    find_leak,
    is_mostly_in,
    line_that_grew,
)
from gpuprof.analysis.leaks.curve import Curve, differences
from gpuprof.analysis.postmortem.probed import AllocatorTracks
from gpuprof.analysis.postmortem.scene import LATE_NEWS, Scene
from gpuprof.analysis.postmortem.track import Row, Track
from gpuprof.analysis.postmortem.watch import Holder
from gpuprof.model.times import DAY, MINUTE, SECOND, Window

LOOKBACK = DAY
_MAX_SUSPECTS = 4
_SLOW = 15 * MINUTE
_QUICKEST = 8 * SECOND
_STALL = 5 * SECOND
_SLICES = 8


class Leaked(NamedTuple):
    holder: Holder | None
    """None where only the device's figure is known."""
    size: int
    since: int
    bytes_per_second: float
    in_tensors: bool = False
    source_line: str | None = None
    is_brief: bool = False
    stalled_at: int | None = None
    """When it had filled the card, if it then stayed level for a while."""


def largest_leak(scene: Scene) -> Leaked | None:
    suspects = [holder for holder, size in scene.sizes.items() if size >= LEAST_RISE]
    tracks: list[tuple[Holder | None, Track]] = [(h, h.track) for h in suspects[:_MAX_SUSPECTS]]
    if not any(holder.track.first() for holder in suspects):
        tracks = [(suspects[0] if suspects else None, scene.watch.used)]
    leaks = [leak for holder, track in tracks if (leak := _leak_of(scene, holder, track))]
    # A neighbour that has grown for less is simply a neighbour that grew.
    leaks = [
        leak
        for leak in leaks
        if leak.holder not in scene.neighbours or scene.time - leak.since >= _SLOW
    ]
    return max(leaks, key=lambda leak: leak.size, default=None)


def quick_leak(scene: Scene) -> Leaked | None:
    """Of seconds or minutes: the tensors climbed evenly.

    So does a model that is loading, but that one starts from nothing, and frees nothing.
    """
    victim = scene.victim
    if victim is None or victim.inside is None or not (first := victim.inside.tensors.first()):
        return None
    tensors = victim.inside.tensors
    end = min(scene.time, victim.left, scene.failure.time if scene.failure else scene.time) - 1
    # JAX and TensorFlow stand still for 10 s before they give up.
    end = max((row.until for row in tensors.rows(end - LATE_NEWS, end)), default=end)
    span = min(end - first.since, _SLOW)
    while span >= _QUICKEST:
        edges = [end - span * place // _SLICES for place in range(_SLICES, -1, -1)]
        slices = [list(tensors.rows(*edge)) for edge in pairwise(edges)]
        # The step that failed may have let go of its tensors.
        top = max(min((row.low for row in rows), default=0) for rows in slices[-2:])
        size = _even_rise(slices)
        # What it would have begun with, had it always climbed so.
        base = max(first.low, top - size * (edges[-2] - first.since) // span)
        if (
            size >= max(LEAST_RISE, top / 10)
            and (base >= top / 10 or sum(map(_has_a_fall, slices)) >= _SLICES - 2)
            and (tensors.high(end - 4 * span, end - span) or 0) < top
        ):
            line = _line_that_grew(victim.inside, end - span, end, size)
            stalled_at = end if scene.time - end > _STALL else None
            rate = size * SECOND / span
            leak = Leaked(victim, size, end - span, rate, True, line)
            return leak._replace(is_brief=True, stalled_at=stalled_at)
        span = span * 9 // 10
    return None


def preallocator_of(scene: Scene, holder: Holder) -> preallocation.Preallocator | None:
    """Only one that is known by name: a flat line alone must not clear a job that died."""
    lows = list(_floors(scene, holder.track, 30 * MINUTE).values())
    size, total = scene.sizes.get(holder), scene.mark.device.total_bytes
    found = preallocation.preallocator_of(holder.process, lows, size, total)
    return found if found is not None and found.framework else None


def _even_rise(slices: list[list[Row]]) -> int:
    """How far the floor rose, or 0 unless the climb was even.

    Readings catch a step's trough only by luck, but its peak always, so either may show that.
    """
    lows = [min((row.low for row in rows), default=0) for rows in slices]
    highs = [max((row.high for row in rows), default=0) for rows in slices]
    for rises in map(differences, (lows, highs)):
        usual = sum(rises) / len(rises)
        even = all(0.5 * usual <= rise <= 1.6 * usual for rise in rises)
        if even and max(lows[-2:]) - lows[0] >= sum(rises) / 2:
            return min(round(usual * len(slices)), highs[-1] - lows[0])
    return 0


def _leak_of(scene: Scene, holder: Holder | None, track: Track) -> Leaked | None:
    def lows(track: Track) -> Curve:
        floors = _floors(scene, track, LOOKBACK)
        return Curve(list(floors), list(floors.values()))

    inside = holder.inside if holder else None
    if inside is not None:
        failed = scene.failure is not None and holder is scene.victim
        if leak := find_leak(*lows(inside.tensors), 0 if failed else scene.free):
            size, since = leak.rise_bytes, leak.since_micros
            line = _line_that_grew(inside, since, scene.time, size)
            return Leaked(holder, size, since, leak.bytes_per_second, True, line)
    floors, stalled_at = lows(track), None
    leak = find_leak(*floors, scene.free)
    if leak is None and (leak := _stalled_leak(scene, floors)):
        stalled_at = leak.until_micros
    if leak is None or (inside is not None and is_mostly_in(leak, lows(inside.pool))):
        return None
    size, since = leak.rise_bytes, leak.since_micros
    return Leaked(holder, size, since, leak.bytes_per_second, stalled_at=stalled_at)


def _stalled_leak(scene: Scene, floors: Curve) -> Leak | None:
    """A long one that stopped only as the card was full: an allocator then lives off its cache."""
    if not floors.minutes or scene.free > scene.share(BRIMFUL):
        return None
    top = max(floors.levels[-3:]) - LEAST_RISE
    stop = next(minute for minute, level in zip(*floors, strict=True) if level >= top)
    used = scene.watch.used.high(stop * MINUTE, (stop + 1) * MINUTE) or 0
    if scene.capacity - used > scene.share(BRIMFUL):
        return None
    leak = find_leak(*floors.between(0, stop), scene.free)
    if leak is None:
        return None
    lasted, level_for = leak.until_micros - leak.since_micros, scene.time - leak.until_micros
    return leak if lasted >= max(LEAST_MINUTES * MINUTE, 2 * level_for) else None


def _line_that_grew(inside: AllocatorTracks, since: int, until: int, size: int) -> str | None:
    early, late = (since, (3 * since + until) // 4), ((since + 3 * until) // 4, until)
    # An error may free everything, so the late level is a high. A line that only swings has both.
    levels = {name: (c.high(*early), c.high(*late)) for name, c in inside.lines.items()}
    return line_that_grew(levels, size)


def _has_a_fall(rows: list[Row]) -> bool:
    return any(b.high > b.last or b.low < a.last for a, b in pairwise(rows))


def _floors(scene: Scene, track: Track, span: int) -> dict[int, int]:
    """The lowest size in each whole minute that was observed."""
    if (first := track.first()) is None:
        return {}
    since, end = max(first.since, scene.time - span), scene.time - SECOND
    floors = track.floors(since // MINUTE, end // MINUTE)
    for gap in scene.gaps_in(Window(since, end)):
        for minute in range(max(gap.since, since) // MINUTE + 1, min(gap.until, end) // MINUTE):
            floors.pop(minute, None)
    return floors
