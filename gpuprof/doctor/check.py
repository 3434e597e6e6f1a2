"""One thing that the doctor looked at."""

from typing import Literal, NamedTuple

Status = Literal["ok", "note", "warn", "fail"]


class Check(NamedTuple):
    name: str
    status: Status
    """Only "fail" means that gpuprof cannot work here."""
    summary: str
    fix: str | None = None


def problem(name: str, message: object, status: Status = "warn", subject: str = "") -> Check:
    """From one of gpuprof's own messages, which give the cause and then the fix."""
    text = str(message)
    # "cannot read PATH: why; fix" has its colon inside the cause.
    cause, _, fix = text.partition("; " if text.startswith("cannot read") else ": ")
    summary = f"{subject}: {cause}" if subject else cause
    return Check(name, status, summary, fix or "check nvidia-smi and dmesg")
