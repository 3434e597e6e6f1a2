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
from gpuprof.analysis.postmortem.scene import Scene
from gpuprof.analysis.postmortem.track import Row, Track
from gpuprof.analysis.postmortem.watch import Holder
from gpuprof.model.times import DAY, MINUTE, SECOND, Window

LOOKBACK = DAY
_MAX_SUSPECTS = 4
_SLOW = 15 * MINUTE
_QUICKEST = 8 * SECOND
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
    """Of seconds or minutes: tensors came and went all along, and their floor rose evenly.

    A model that is loading rises evenly too, but frees nothing.
    """
    victim = scene.victim
    if victim is None or victim.inside is None or not (first := victim.inside.tensors.first()):
        return None
    tensors = victim.inside.tensors
    end = min(scene.time, victim.left, scene.failure.time if scene.failure else scene.time)
    span = min(end - 1 - first.since, _SLOW)
    while span >= _QUICKEST:
        edges = [end - 1 - span * place // _SLICES for place in range(_SLICES, -1, -1)]
        slices = [list(tensors.rows(*edge)) for edge in pairwise(edges)]
        lows = [min((row.low for row in rows), default=0) for rows in slices]
        rises = differences(lows)
        usual = sum(rises) / len(rises)
        highest = max((row.high for row in slices[-1]), default=0)
        size = min(round(usual * _SLICES), highest - lows[0])
        if (
            size >= max(LEAST_RISE, lows[-1] / 10)
            and all(0.5 * usual <= rise <= 1.6 * usual for rise in rises)
            and sum(map(_has_a_fall, slices)) >= _SLICES - 2
            and (tensors.high(end - 4 * span, end - span) or 0) < lows[-1]
        ):
            line = _line_that_grew(victim.inside, end - span, end, size)
            return Leaked(victim, size, end - span, size * SECOND / span, True, line, is_brief=True)
        span = span * 9 // 10
    return None


def preallocator_of(scene: Scene, holder: Holder) -> preallocation.Preallocator | None:
    """Only one that is known by name: a flat line alone must not clear a job that died."""
    lows = list(_floors(scene, holder.track, 30 * MINUTE).values())
    size, total = scene.sizes.get(holder), scene.mark.device.total_bytes
    found = preallocation.preallocator_of(holder.process, lows, size, total)
    return found if found is not None and found.framework else None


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
