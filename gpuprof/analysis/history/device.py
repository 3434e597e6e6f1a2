"""One device's history."""

import bisect
import functools
import re
from collections.abc import Iterator, Mapping

from gpuprof.analysis.envelope import Curve
from gpuprof.analysis.history.holding import WORTH_HOLDING, WORTH_HOLDING_UNNAMED, Holding
from gpuprof.analysis.history.inside import Inside
from gpuprof.analysis.history.lows import Lows
from gpuprof.analysis.history.rows import Area, Peak, Rows, time_of_high
from gpuprof.analysis.history.squeezes import Holders, Squeezes
from gpuprof.analysis.history.streaks import Streaks
from gpuprof.analysis.history.unnamed import jobs_in
from gpuprof.model import wire
from gpuprof.model.snapshot import Device, with_owners_of
from gpuprof.model.times import MINUTE, SECOND
from gpuprof.proto import snapshot_pb2
from gpuprof.proto import summary_pb2 as pb
from gpuprof.recording.minutes import minutes_of

FULL_SHARE = 0.03
TIGHT_SHARE = 0.10
QUIET_PERCENT = 2

_UNCLAIMED_FOR = 5 * MINUTE
_LISTING_LAG = 15 * SECOND
_CLOCK_SLACK = 2 * SECOND  # between two agents' readings of one process's start
# Their memory is the operating system's, which keeps files in it after a process has ended.
_NUMA_NODES = re.compile(r"\b(GH200|GB[23]00|GB10)\b")

_Listed = list[tuple[Holding, pb.ProcessSummary]]


class DeviceHistory:
    def __init__(self, host: str | None, first_micros: int, idle_micros: int) -> None:
        self.host = host
        self.device = Device(id=0)
        self.first = self.last = first_micros
        self.peak, self.area, self.utilization = Peak(), Area(), Area()
        self.holdings: list[Holding] = []
        """Those of processes."""
        self.unnamed: list[Holding] = []
        self.unclaimed = Streaks(_UNCLAIMED_FOR)
        """Memory that a complete list of processes did not account for."""
        self.full, self.tight = Squeezes(), Squeezes()
        self.has_slices = False
        self._idle_micros = idle_micros
        self._free = Lows(keep_older=False)
        self._by_pid: dict[int, list[Holding]] = {}
        self._open: dict[Holding, snapshot_pb2.Resource] = {}
        self._identity: snapshot_pb2.Device | None = None
        self._unnamed_low = 0
        self._freed_minute = 0

    def add(self, piece: pb.DeviceSummary, since: int, until: int, budget_fraction: float) -> None:
        if piece.device != self._identity:
            self._identify(piece.device)
        used = Rows.of(piece.used, self.last, since, until)
        busy = Rows.of(piece.utilization, self.last, since, until)
        highest = self.peak.add(piece.used)
        self.area.add(used)
        self.utilization.add(busy)
        free_minutes, free = minutes_of(piece.free), piece.free.low[:]
        if new := bisect.bisect_left(free_minutes, self.last // MINUTE):
            free_minutes, free = free_minutes[new:], free[new:]
        self._free.add(free_minutes, free)

        quiet = _quiet_minutes(piece.utilization)
        listed = []
        for entry in piece.processes:
            listed.append((holding := self._holding_of(entry), entry))
            is_news = self._follow(holding, entry, quiet, budget_fraction)
            if is_news and highest > holding.device_peak_bytes:
                holding.note_device(used, entry.first_micros)
        self._close_missing(piece, since, {holding for holding, entry in listed if not entry.ended})

        unnamed = self._follow_unnamed(piece, used, busy, quiet, since, until)
        if free and (total := self.device.total_bytes) and min(free) <= TIGHT_SHARE * total:
            scene_at = functools.partial(_scene_at, piece.used, listed, unnamed)
            self.tight.add(free_minutes, free, TIGHT_SHARE * total, scene_at)
            self.full.add(free_minutes, free, FULL_SHARE * total, scene_at)
        self.last = max(self.last, until)

    def judge(self) -> None:
        for holding in (*self._open, *self.unnamed[-1:]):
            holding.judge(self._free_now(holding), self.device.total_bytes)

    def is_present(self, holding: Holding) -> bool:
        """Whether it was still there when the device was last seen."""
        return not holding.ended and holding.last >= self.last - _LISTING_LAG

    def forget_before(self, micros: int) -> None:
        self.holdings = [h for h in self.holdings if h.is_open or h.last >= micros]
        self.unnamed = [h for h in self.unnamed if h.is_open or h.last >= micros]
        self._by_pid = {}
        for holding in self.holdings:
            self._by_pid.setdefault(holding.process.pid if holding.process else 0, []).append(
                holding
            )
        for squeezes in (self.full, self.tight):
            squeezes[:] = [squeeze for squeeze in squeezes if squeeze.until >= micros]

    def _close_missing(self, piece: pb.DeviceSummary, since: int, present: set[Holding]) -> None:
        left = [h for h in self._open if h.ended or (h not in present and h.last <= since)]
        for holding in sorted(left, key=lambda holding: holding.last):
            # One that ends just as a segment does is in neither summary as ended.
            holding.ended |= holding.last == since and _is_watched_at(piece, since)
            holding.close(self._free_now(holding), self.device.total_bytes)
            del self._open[holding]
            if holding.ended and (holding.last_bytes or 0) >= WORTH_HOLDING:
                self._freed_minute = holding.last // MINUTE + 1

    def _free_now(self, holding: Holding) -> Curve:
        """What a neighbour held before it ended is no longer in the way."""
        since_freed = self._free.curve.between(self._freed_minute, holding.last // MINUTE)
        return since_freed if since_freed.minutes else self._free.curve

    def _identify(self, identity: snapshot_pb2.Device) -> None:
        self._identity = snapshot_pb2.Device()
        self._identity.CopyFrom(identity)  # a part of a message would keep all of it in memory
        device = wire.device_from_proto(identity)
        # A device that is failing has no capacity to give.
        if device.total_bytes or not self.device.total_bytes:
            self.device = device

    def _holding_of(self, entry: pb.ProcessSummary) -> Holding:
        namesakes = self._by_pid.setdefault(entry.process.resource_id, [])
        start = entry.process.start_micros
        for holding in reversed(namesakes):
            if start and holding.process and holding.process.start_micros:
                if abs(start - holding.process.start_micros) <= _CLOCK_SLACK:
                    return holding
            elif not holding.ended or entry.first_micros <= holding.last:
                return holding
        holding = Holding(None, entry.first_micros, self._idle_micros)
        namesakes.append(holding)
        self.holdings.append(holding)
        return holding

    def _follow(
        self,
        holding: Holding,
        entry: pb.ProcessSummary,
        quiet: Mapping[int, int],
        budget_fraction: float,
    ) -> bool:
        """False if another recording has already told of this time."""
        first, last = entry.first_micros, entry.last_micros
        holding.peak.add(entry.used)
        if holding.orphaned_micros is None and entry.HasField("orphaned_micros"):
            holding.orphaned_micros = entry.orphaned_micros
        if holding.process is not None and last <= holding.last:
            seen = wire.process_from_proto(entry.process)
            holding.process = with_owners_of(seen, holding.process)
            holding.ended |= entry.ended and last >= holding.last - _LISTING_LAG
            return False
        if self._open.get(holding) != entry.process:
            self._open[holding] = identity = snapshot_pb2.Resource()
            identity.CopyFrom(entry.process)
            process = wire.process_from_proto(identity)
            holding.process = with_owners_of(holding.process or process, process)
        rows = Rows.of(entry.used, holding.last, first, last)
        if entry.HasField("allocator"):
            holding.inside = holding.inside or Inside(entry.allocator)
            holding.inside.add(entry, holding.last)
        holding.last, holding.ended = last, entry.ended
        holding.add(rows, quiet)
        if budget_fraction and self.device.total_bytes:
            holding.note_budget(rows, budget_fraction, self.device.total_bytes)
        return True

    def _follow_unnamed(
        self,
        piece: pb.DeviceSummary,
        used: Rows,
        busy: Rows,
        quiet: Mapping[int, int],
        since: int,
        until: int,
    ) -> list[Holding]:
        """Returns the holdings that it touched."""
        highs = piece.unattributed.high[:]
        if highs and _NUMA_NODES.search(self.device.name or ""):
            return []
        if highs and not self._unnamed_low and max(highs) < WORTH_HOLDING_UNNAMED / 4:
            return []
        if highs:
            rows = Rows.of(piece.unattributed, self.last, since, until)
            self.unclaimed.add(_unclaimed(rows, used, busy))
        elif any(entry.used.minute for entry in piece.processes):
            return []
        else:
            rows = used
        if not rows.minute:
            return []
        touched = []
        for part, ends in jobs_in(rows, self._unnamed_low, self.device.total_bytes):
            if not self.unnamed or not self.unnamed[-1].is_open:
                first = max(since, part.minute[0] * MINUTE)
                self.unnamed.append(Holding(None, first, self._idle_micros))
            touched.append(holding := self.unnamed[-1])
            holding.peak.value = max(holding.peak.value or 0, *part.high)
            holding.last, holding.ended = min(until, (part.minute[-1] + 1) * MINUTE), ends
            holding.add(part, quiet)
            self._unnamed_low = 0 if ends else max(1, part.low[-1])
            if ends:
                holding.close(self._free.curve, self.device.total_bytes)
                if not (holding.leak or holding.idle.notable or holding.preallocator):
                    self.unnamed.pop()
        return touched


def _is_watched_at(piece: pb.DeviceSummary, micros: int) -> bool:
    series = (piece.used, *(entry.used for entry in piece.processes))
    return any(micros // MINUTE in minutes_of(figure)[:1] for figure in series)


def _quiet_minutes(utilization: pb.Series) -> dict[int, int]:
    highs = utilization.high[:]
    if not highs or min(highs) > QUIET_PERCENT:
        return {}
    rows = zip(minutes_of(utilization), utilization.known_micros[:], highs, strict=True)
    return {minute: known for minute, known, high in rows if high <= QUIET_PERCENT}


def _unclaimed(rows: Rows, used: Rows, busy: Rows) -> Iterator[tuple[int, int, int | None]]:
    """Work on a GPU that lists nobody shows a live process that is hidden, not a dead one."""
    working = {m for m, high in zip(busy.minute, busy.high, strict=True) if high > QUIET_PERCENT}
    used_at = dict(zip(used.minute, used.mean, strict=True))
    for minute, low, mean, known in zip(rows.minute, rows.low, rows.mean, rows.known, strict=True):
        hidden = minute in working and mean >= used_at.get(minute, 0)
        yield minute, known, low if low >= WORTH_HOLDING_UNNAMED and not hidden else None


def _scene_at(
    used: pb.Series, listed: _Listed, unnamed: list[Holding], minute: int
) -> tuple[int, Holders]:
    row = _row_of(used, minute)
    moment = minute * MINUTE if row is None else time_of_high(used, row)
    holders = [
        (holding, entry.used.high[row])
        for holding, entry in listed
        if entry.first_micros <= moment + _LISTING_LAG
        and (entry.last_micros > moment or not entry.ended)
        and (row := _row_of(entry.used, minute)) is not None
    ]
    holders += [(h, h.peak.value or 0) for h in unnamed if h.first <= moment <= h.last]
    return moment, sorted(holders, key=lambda holder: -holder[1])


def _row_of(series: pb.Series, minute: int) -> int | None:
    minutes = minutes_of(series)
    return minutes.index(minute) if minute in minutes else None
