"""What a post-mortem says, and its JSON form."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from gpuprof.analysis.split import Split
from gpuprof.model.json_form import iso_or_null
from gpuprof.model.snapshot import OWNER_KEYS, Device, Process

Cause = Literal[
    "other_process",
    "leak",
    "too_large",
    "fragmentation",
    "limit",
    "host_memory",
    "gpu_fault",
    "none",
    "unknown",
]
Confidence = Literal["high", "medium", "low"]

_COMMAND = re.compile("gpuprof (why|report)")


class Column(NamedTuple):
    """The most that was held in a slice of time."""

    used_bytes: int
    victim_bytes: int
    culprit_bytes: int


class LogCheck(NamedTuple):
    """What the job's own log says."""

    cause: Cause
    """By its error alone."""
    line: int | None
    agrees: bool | None
    """With the recording. None where there was nothing to compare."""


@dataclass(frozen=True)
class Timeline:
    since_micros: int
    until_micros: int
    columns: tuple[Column | None, ...]
    """Of equal length. None was not observed."""


@dataclass(frozen=True, kw_only=True)
class PostMortem:
    cause: Cause
    confidence: Confidence
    summary: str
    evidence: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()
    harmless: bool = False
    """Nothing suggests that anything failed, though the cause may be unknown."""
    survived: bool = False
    """It explains a failed allocation that the program caught."""
    time_micros: int | None = None
    host: str | None = None
    simulated: bool = False
    device: Device | None = None
    """As an allocation failed, or at its fullest in the minute before, with its holders."""
    victim: Process | None = None
    culprit: Process | None = None
    """The victim itself, if the cause lay in its own memory."""
    timeline: Timeline | None = None
    requested_bytes: int | None = None
    """The allocation that failed, where the probe or a log tells."""
    split: Split | None = None
    """The victim's."""
    log: LogCheck | None = None

    @property
    def found_cause(self) -> bool:
        return self.cause not in ("none", "unknown")

    def pointing_to(self, why_command: str) -> "PostMortem":
        """With this command's directories in each command that it suggests."""
        directories = why_command.removeprefix("gpuprof why")

        def placed(lines: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(_COMMAND.sub(lambda name: name[0] + directories, line) for line in lines)

        return replace(self, evidence=placed(self.evidence), advice=placed(self.advice))


def post_mortem_to_json(post_mortem: PostMortem) -> dict[str, Any]:
    device = post_mortem.device or Device(id=0)
    return {
        "cause": post_mortem.cause,
        "confidence": post_mortem.confidence,
        "summary": post_mortem.summary,
        "time": iso_or_null(post_mortem.time_micros),
        "host": post_mortem.host,
        "simulated": post_mortem.simulated,
        "uuid": device.uuid,
        "index": device.index,
        "total_bytes": device.total_bytes,
        "used_bytes": device.used_bytes,
        "free_bytes": device.free_bytes,
        "victim": post_mortem.victim and _process_to_json(post_mortem.victim),
        "culprit": post_mortem.culprit and _process_to_json(post_mortem.culprit),
        "holders": [_process_to_json(process) for process in device.processes],
        "requested_bytes": post_mortem.requested_bytes,
        "split": post_mortem.split and post_mortem.split.to_json(),
        "log": post_mortem.log and post_mortem.log._asdict(),
        "evidence": list(post_mortem.evidence),
        "advice": list(post_mortem.advice),
    }


def _process_to_json(process: Process) -> dict[str, Any]:
    return {key: getattr(process, key) for key in ("pid", "name", "used_bytes", *OWNER_KEYS)}
