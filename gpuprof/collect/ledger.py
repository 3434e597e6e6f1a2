"""Turns readings into snapshots. It reads no clock and no driver, so it also runs on a script."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpuprof.collect.account import Account
from gpuprof.collect.readings import (
    Happened,
    Listed,
    MemoryRead,
    Probed,
    Reading,
    UtilizationRead,
    XidsWatched,
)
from gpuprof.model.selection import Gpu
from gpuprof.model.snapshot import Device, Event, Snapshot, evolve

if TYPE_CHECKING:
    from gpuprof.collect.probes import Probes


class Ledger:
    def __init__(self, host: str, *, simulated: bool) -> None:
        self.driver_version: str | None = None
        self.driver_error: str | None = None
        self._last = Snapshot(time_micros=0, host=host, simulated=simulated)
        self._accounts: dict[str, Account] = {}
        self._events: list[Event] = []
        self._probes: Probes | None = None

    @property
    def settled(self) -> bool:
        """Every device has been read once, or has failed."""
        return all(account.settled for account in self._accounts.values())

    @property
    def changed(self) -> bool:
        """A new snapshot would show something that the last did not."""
        last = self._last
        return bool(self._events) or (self.driver_error, self._devices()) != (
            last.error,
            last.devices,
        )

    def show(self, gpus: Sequence[Gpu]) -> None:
        """Make these the devices, in this order. Those already shown keep their accounts."""
        self._accounts = {gpu.key: self._accounts.get(gpu.key) or Account(gpu) for gpu in gpus}
        for place, gpu in enumerate(gpus):
            self._accounts[gpu.key].place(gpu, place)

    def fail(self, key: str, reason: str) -> None:
        if key in self._accounts:
            self._accounts[key].fail(reason)

    def apply(self, reading: Reading, time_micros: int) -> None:
        accounts = self._accounts
        match reading:
            case MemoryRead():
                for uuid, memory in reading.by_uuid:
                    if uuid in accounts:
                        accounts[uuid].read_memory(memory)
            case Listed() if reading.uuid in accounts:
                accounts[reading.uuid].read_listing(reading, time_micros)
            case UtilizationRead():
                for uuid, percent in reading.by_uuid:
                    if uuid in accounts:
                        accounts[uuid].read_utilization(percent)
            case XidsWatched() if reading.uuid in accounts:
                accounts[reading.uuid].note_xids(reading.failure)
            case Happened():
                self._events.append(reading.event)

    def apply_probed(self, reading: Probed, time_micros: int) -> None:
        from gpuprof.collect.probes import Probes

        self._probes = self._probes or Probes()
        devices = [account.device for account in self._accounts.values()]
        self._events += self._probes.take(reading, devices, time_micros)

    def snapshot(self, time_micros: int) -> Snapshot:
        """The next snapshot in the sequence."""
        self._last = evolve(
            self._last,
            time_micros=time_micros,
            sequence=self._last.sequence + 1,
            driver=self.driver_version,
            error=self.driver_error,
            devices=self._devices(),
            events=tuple(self._events),
        )
        self._events.clear()
        return self._last

    def _devices(self) -> tuple[Device, ...]:
        devices = tuple(account.device for account in self._accounts.values())
        return devices if self._probes is None else self._probes.join(devices)
