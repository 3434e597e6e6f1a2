"""Which owners get a layer of their own in a device's stack, and whose layer a process is in."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from gpuprof.analysis.owners import owner_name
from gpuprof.analysis.result import GroupBy, ProcessUse
from gpuprof.model.times import Window

_MEAN_DEPTH = 8  # jobs that follow each other can all be named, and a crowd cannot


class Layer(NamedTuple):
    kind: Literal["owner", "smaller", "filtered"]
    """One owner, all the smaller ones, or those that the report's filters leave out."""
    name: str | None = None
    """As a Group's."""
    processes: tuple[ProcessUse, ...] = ()


class Layers:
    def __init__(
        self,
        processes: Sequence[ProcessUse],
        by: GroupBy,
        whole: Window,
        notable: Collection[tuple[str | None, int]],
        most: int,
    ) -> None:
        """`notable` has the host and PID of each process that must be easy to find."""
        named: list[Layer] = []
        smaller: list[ProcessUse] = []
        room = _MEAN_DEPTH * max(1, whole.until - whole.since)
        for layer in _ranked(_owners(processes, by), notable):
            first, last = _lifetime(layer)
            if len(named) < most and max(1, last - first) <= room:
                named.append(layer)
                room -= max(1, last - first)
            else:
                smaller += layer.processes
        # With the earliest at the bottom, a newcomer is seen to arrive on top.
        named.sort(key=lambda layer: _lifetime(layer).since)
        self.all = [*named, Layer("smaller", None, tuple(smaller)), Layer("filtered")]
        self._by_pid: dict[int, list[tuple[ProcessUse, int]]] = {}
        for place, layer in enumerate(self.all):
            for use in layer.processes:
                self._by_pid.setdefault(use.process.pid, []).append((use, place))

    def place_of(self, pid: int, since: int, until: int) -> int:
        """PIDs are reused, so the time decides."""
        overlaps = (
            (min(until, use.last_micros) - max(since, use.first_micros), place)
            for use, place in self._by_pid.get(pid, ())
        )
        overlap, place = max(overlaps, default=(-1, 0))
        return place if overlap >= 0 else len(self.all) - 1


def _owners(processes: Sequence[ProcessUse], by: GroupBy) -> list[Layer]:
    named = [(owner_name(use.process, by), use) for use in processes]
    if by == "process":
        return [Layer("owner", name, (use,)) for name, use in named]
    members: dict[str | None, list[ProcessUse]] = {}
    for name, use in named:
        members.setdefault(name, []).append(use)
    return [Layer("owner", name, tuple(uses)) for name, uses in members.items()]


def _ranked(owners: list[Layer], notable: Collection[tuple[str | None, int]]) -> list[Layer]:
    """A brief spike earns a name as much as a long stay does."""
    areas = [sum(use.byte_seconds or 0 for use in owner.processes) for owner in owners]
    peaks = [max(use.peak_bytes or 0 for use in owner.processes) for owner in owners]
    best = [len(owners)] * len(owners)
    for figures in (areas, peaks):
        order = sorted(range(len(owners)), key=figures.__getitem__, reverse=True)
        for rank, place in enumerate(order):
            best[place] = min(best[place], rank)

    def priority(place: int) -> tuple[bool, int]:
        pids = ((use.host, use.process.pid) for use in owners[place].processes)
        return not any(pid in notable for pid in pids), best[place]

    return [owners[place] for place in sorted(range(len(owners)), key=priority)]


def _lifetime(layer: Layer) -> Window:
    uses = layer.processes
    return Window(min(use.first_micros for use in uses), max(use.last_micros for use in uses))
