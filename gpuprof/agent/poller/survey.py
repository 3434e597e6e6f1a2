"""What is read about once a second: utilisation, Xid errors and the layout of MIG slices."""

import time
from collections.abc import Callable, Iterable
from itertools import islice
from typing import TypeVar

from gpuprof.agent.poller import vitals as slot
from gpuprof.agent.poller.channel import Channel
from gpuprof.agent.poller.lane import Lane
from gpuprof.agent.poller.vitals import Call
from gpuprof.collect.machine import Driver, Failure, Fault, answer_or_failure
from gpuprof.collect.readings import Described, Happened, MemoryRead, UtilizationRead, XidsWatched
from gpuprof.model.selection import Gpu
from gpuprof.model.snapshot import Event

_Value = TypeVar("_Value")

_SURVEYS_PER_FULL_CHECK = 5
_FAILED_SURVEYS_UNTIL_LOST = 3
_MAX_XIDS_PER_SURVEY = 32
_VANISHED = Failure(Fault.LOST, "the driver no longer lists this GPU: see dmesg")


class Survey:
    """Runs on the listing thread."""

    def __init__(self, driver: Driver, channel: Channel, vitals: memoryview) -> None:
        self.described: dict[int, list[Gpu] | Failure] = {}
        self._driver = driver
        self._channel = channel
        self._vitals = vitals
        self._count = 0
        self._watched_for_xids: set[str] = set()

    def run(self, lanes: list[Lane]) -> None:
        self._count += 1
        # Xids first: one often announces a GPU on which the next call will hang.
        self._ask(Call.EVENTS.on(None), self.send_xids)
        self.read_utilization(lanes)
        self._give_up_on_failing(lanes)
        watched = {lane.gpu.index for lane in lanes}
        full_check = self._count % _SURVEYS_PER_FULL_CHECK == 0
        self.describe(
            index
            for index, gpus in self.described.items()
            if (isinstance(gpus, list) and gpus[0].partitioned)
            or (full_check and (index in watched or isinstance(gpus, Failure)))
        )

    def describe(self, indices: Iterable[int], *, always_report: bool = False) -> None:
        found = {index: self._describe(index) for index in indices}
        changed = {i: gpus for i, gpus in found.items() if gpus != self.described.get(i)}
        if changed or always_report:
            self.described = self.described | changed
            self._channel.send(Described(changed))

    def read_utilization(self, lanes: list[Lane]) -> None:
        changes = []
        for lane in lanes:
            index = lane.gpu.index
            if (whole := lane.gpu.parent or lane.uuid) not in self._watched_for_xids:
                self._watched_for_xids.add(whole)
                failure = self._ask(Call.EVENTS.on(index), self._driver.watch_xids, whole)
                self._channel.send(XidsWatched(time.monotonic(), whole, failure))
            percent = self._ask(Call.UTILIZATION.on(index), self._driver.utilization, lane.uuid)
            if percent != lane.utilization:
                lane.utilization = percent
                changes.append((lane.uuid, percent))
        if changes:
            self._channel.send(UtilizationRead(time.monotonic(), changes))

    def send_xids(self) -> None:
        """Either thread may call this."""
        for uuid, code in islice(iter(self._driver.next_xid, None), _MAX_XIDS_PER_SURVEY):
            self._channel.send(Happened(time.monotonic(), Event(kind="xid", uuid=uuid, code=code)))

    def _describe(self, index: int) -> list[Gpu] | Failure:
        if index >= self._driver.gpu_count:
            return _VANISHED
        return self._ask(Call.IDENTITY.on(index), self._driver.describe, index)

    def _give_up_on_failing(self, lanes: list[Lane]) -> None:
        """A GPU whose reads keep failing may need a fresh process, as a lost one does."""
        for lane in lanes:
            memory = lane.memory
            if not isinstance(memory, Failure) or memory.fault is not Fault.FAILED:
                lane.failed_surveys = 0
                continue
            lane.failed_surveys += 1
            if lane.failed_surveys >= _FAILED_SURVEYS_UNTIL_LOST and lane.gpu.parent is None:
                lost = Failure(Fault.LOST, memory.reason)
                self._channel.send(MemoryRead(time.monotonic(), [(lane.uuid, lost)]))

    def _ask(self, call: int, ask: Callable[..., _Value], *arguments: object) -> _Value | Failure:
        self._vitals[slot.LISTER_BEAT] += 1
        self._vitals[slot.LISTER_CALL] = call
        try:
            return answer_or_failure(ask, *arguments)
        finally:
            self._vitals[slot.LISTER_CALL] = 0
