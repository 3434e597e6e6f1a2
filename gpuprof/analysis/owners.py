"""Picks processes by their owners, and adds up their use by owner."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from gpuprof.analysis.result import Group, GroupBy, ProcessUse
from gpuprof.analysis.wording import name_of
from gpuprof.model.snapshot import Process


@dataclass(frozen=True, kw_only=True)
class OwnerFilter:
    """A process must match all that is given."""

    user: str | None = None
    """A name or a UID."""
    job: str | None = None
    pod: str | None = None
    """A name, NAMESPACE/NAME or a UID."""
    namespace: str | None = None
    pids: Collection[int] | None = None

    def matches(self, process: Process) -> bool:
        return (
            self.user in (None, process.user, None if process.uid is None else str(process.uid))
            and self.job in (None, process.slurm_job)
            and self.pod in (None, process.pod, process.pod_uid, _pod_of(process))
            and self.namespace in (None, process.namespace)
            and (self.pids is None or process.pid in self.pids)
        )

    def concerns(self, *processes: Process | None) -> bool:
        """Whether any of these matches. With no filter, even what has no process does."""
        return self == EVERYONE or any(process and self.matches(process) for process in processes)


EVERYONE = OwnerFilter()


def groups_of(processes: Iterable[ProcessUse], by: GroupBy) -> list[Group]:
    """Most byte-seconds first."""
    members: dict[tuple[object, ...], list[ProcessUse]] = {}
    for use in processes:
        key = _identity(use) if by == "process" else (owner_name(use.process, by),)
        members.setdefault(key, []).append(use)
    groups = [_group(owner_name(uses[0].process, by), uses) for uses in members.values()]
    return sorted(groups, key=lambda group: -(group.byte_seconds or 0))


def _group(name: str | None, uses: list[ProcessUse]) -> Group:
    areas = [use.byte_seconds for use in uses if use.byte_seconds is not None]
    return Group(
        name=name,
        processes=len(set(map(_identity, uses))),
        devices=len({(use.host, use.device.uuid, use.device.index) for use in uses}),
        peak_bytes=max((u.peak_bytes for u in uses if u.peak_bytes is not None), default=None),
        byte_seconds=sum(areas) if areas else None,
    )


def _identity(use: ProcessUse) -> tuple[object, ...]:
    return use.host, use.process.pid, use.process.start_micros


def owner_name(process: Process, by: GroupBy) -> str | None:
    if by == "process":
        return name_of(process)
    return {"user": process.user, "job": process.slurm_job, "pod": _pod_of(process)}[by]


def _pod_of(process: Process) -> str | None:
    if process.pod is not None and process.namespace is not None:
        return f"{process.namespace}/{process.pod}"
    return process.pod or process.pod_uid
