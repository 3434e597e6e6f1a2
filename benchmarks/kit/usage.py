"""What a running program and its children use."""

import re
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from gpuprof.model.sizes import KIB, MIB


class Usage(NamedTuple):
    cpu_percent: float
    """Of one core."""
    pss_mib: float
    alone_mib: float
    """What the PSS would be if no other program shared its libraries."""


def family(pid: int) -> list[psutil.Process]:
    parent = psutil.Process(pid)
    return [parent, *parent.children(recursive=True)]


def measure_usage(pid: int, seconds: float) -> Usage:
    processes = family(pid)
    before, started = _cpu_seconds(processes), time.monotonic()
    time.sleep(seconds)
    if family(pid) != processes:
        raise RuntimeError("a child came or went, so its CPU time would be missing")
    cpu = (_cpu_seconds(processes) - before) / (time.monotonic() - started)
    pss = sum(process.memory_full_info().pss for process in processes)
    return Usage(100 * cpu, pss / MIB, _bytes_alone(processes) / MIB)


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    # Linux's CPU clock for a PID counts nanoseconds, where /proc counts hundredths of a second.
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)


def _bytes_alone(processes: list[psutil.Process]) -> int:
    """The processes' own pages, and each file's pages, once."""
    own, of_files = 0, dict[str, int]()
    for process in processes:
        shares = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
        own += int(re.search(r"Pss_Anon: *(\d+)", shares)[1]) * KIB
        for region in process.memory_maps():
            if not region.path.endswith("nvml-state"):  # the stand-in's, not the program's
                size = region.rss - region.anonymous
                of_files[region.path] = max(of_files.get(region.path, 0), size)
    return own + sum(of_files.values())
