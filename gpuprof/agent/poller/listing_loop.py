"""The slow path: list a device's processes when its memory has moved, within a budget."""

import math
import time
from collections.abc import Callable

from gpuprof.agent.poller import vitals as slot
from gpuprof.agent.poller.budget import Budget
from gpuprof.agent.poller.channel import Channel, Pace
from gpuprof.agent.poller.lane import Doorbell, Lane
from gpuprof.agent.poller.survey import Survey
from gpuprof.agent.poller.vitals import Call
from gpuprof.collect.listing import name_holders, read_holders
from gpuprof.collect.machine import Driver, Memory, ProcessTable
from gpuprof.collect.readings import Happened, Listed
from gpuprof.model.reasons import ON_MIG_SLICES
from gpuprof.model.sizes import MIB

_UNMOVED_SECONDS = 10.0
_NO_FIGURE_SECONDS = 0.5  # with no device figure, only a listing shows a change
_SECOND_LOOK_SECONDS = 0.5
_ROUTINE_SPACING_SECONDS = 0.1
_SURVEY_SECONDS = 1.0
_LARGE_MOVE_BYTES = 256 * MIB

# Urgency is a head start in the queue, in seconds, so that no device waits for ever.
_NEW_HIGH, _LARGE_MOVE = 8.0, 5.0
_RESERVE = 0.5  # of the burst, kept for what is urgent or has waited as long

_BURST_SECONDS = 0.1
_LEAST_COST_SECONDS = 0.001  # however cheap the driver makes it, a listing costs the agent this
_STEADY_SHARE = 0.8  # of the budget, so that it holds with the burst counted in


class ListingLoop:
    def __init__(
        self,
        driver: Driver,
        table: ProcessTable,
        survey: Survey,
        pace: Pace,
        channel: Channel,
        vitals: memoryview,
    ) -> None:
        self.lanes: list[Lane] = []
        self._doorbell = Doorbell()
        self._driver = driver
        self._table = table
        self._survey = survey
        self._channel = channel
        self._vitals = vitals
        self._budget = Budget(pace.budget * _STEADY_SHARE, _BURST_SECONDS)

    def note_change(self, lane: Lane, now: float) -> None:
        """Called on the memory thread."""
        urgency = 0.0
        if isinstance(lane.memory, Memory):
            if lane.memory.used > lane.high:
                lane.high, urgency = lane.memory.used, _NEW_HIGH
            elif abs(lane.memory.used - lane.listed_used) >= _LARGE_MOVE_BYTES:
                urgency = _LARGE_MOVE
        due = now if urgency else max(now, lane.listed_at + _ROUTINE_SPACING_SECONDS)
        if due < lane.listing_due or urgency > lane.urgency or lane.listed_at < 0:
            lane.listing_due = min(due, lane.listing_due)
            lane.urgency = max(urgency, lane.urgency)
            self._doorbell.ring()

    def run(self, on_use_changed: Callable[[], None]) -> None:
        survey_due = time.monotonic() + _SURVEY_SECONDS
        while True:
            now = time.monotonic()
            self._vitals[slot.LISTER_BEAT] += 1
            # A device's memory is reported first, so that a listing never stands alone.
            lanes = [lane for lane in self.lanes if lane.memory is not None]
            if now >= survey_due:
                survey_due = now + _SURVEY_SECONDS
                self._survey.run(lanes)
            elif new := [lane for lane in lanes if lane.utilization is None]:
                self._survey.read_utilization(new)

            lane, ready_at = self._next_listing(lanes, now)
            if lane is not None and ready_at <= now:
                had_processes = lane.has_processes
                self._list(lane)
                if lane.has_processes != had_processes:
                    on_use_changed()
            else:
                self._doorbell.wait(min(survey_due, ready_at) - time.monotonic())

    def _next_listing(self, lanes: list[Lane], now: float) -> tuple[Lane | None, float]:
        due = [lane for lane in lanes if lane.listing_due <= now]
        next_due = min((lane.listing_due for lane in lanes if lane not in due), default=math.inf)
        if not due:
            return None, next_due
        lane = min(due, key=lambda lane: lane.listing_due - lane.urgency)
        if lane.listed_at < 0:  # the first listing does not wait
            return lane, now
        claim = now - lane.listing_due + lane.urgency
        ready_at = self._budget.ready_at(0.0 if claim >= _LARGE_MOVE else _RESERVE)
        self._vitals[slot.DEFERRALS] += ready_at > now and claim - lane.urgency > 1.0
        return lane, min(ready_at, next_due)

    def _list(self, lane: Lane) -> None:
        started = lane.listed_at = time.monotonic()
        lane.urgency = 0.0
        if lane.gpu.partitioned:
            lane.listing_due = math.inf
            self._channel.send(Listed(started, lane.uuid, [], ON_MIG_SLICES, None))
            return
        # Set before the call, so that a change during it asks for another.
        memory = lane.memory
        lane.listing_due = started + (
            _UNMOVED_SECONDS if isinstance(memory, Memory) else _NO_FIGURE_SECONDS
        )
        self._vitals[slot.LISTER_CALL] = Call.PROCESSES.on(lane.gpu.index)
        holders, used = read_holders(self._driver, lane.uuid)
        self._vitals[slot.LISTER_CALL] = 0
        listed_at = time.monotonic()
        self._budget.spend(max(listed_at - started, _LEAST_COST_SECONDS), listed_at)
        self._vitals[slot.LISTINGS] += 1

        listing = name_holders(self._table, listed_at, lane.uuid, holders, used)
        self._channel.send(listing)
        for event in self._table.take_events():
            self._channel.send(Happened(listed_at, event))
        lane.has_processes = bool(listing.processes)
        if isinstance(memory, Memory):
            lane.listed_used = memory.used if used is None else used
            self._look_again_if_unsettled(lane, listing)

    def _look_again_if_unsettled(self, lane: Lane, listing: Listed) -> None:
        """A process joins and leaves the list a moment apart from its memory."""
        rest, before = listing.device_used, lane.unattributed
        if rest is not None:
            rest -= sum(process.used_bytes or 0 for process in listing.processes)
            lane.unattributed = rest
        if rest is None or before not in (None, rest):
            lane.listing_due = min(lane.listing_due, listing.at + _SECOND_LOOK_SECONDS)
