"""Times the driver's calls, in a child of its own, since any of them can hang."""

import json
import math
import pickle
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from gpuprof.agent.launch import child_command
from gpuprof.collect.machine import DriverError, Machine

REST_SECONDS = 0.01
ROUND = "round"
"""The memory of every device, read one after the other as the agent does."""

# These calls take a lock that workloads need, so a slow one is made only a few times.
_BUSY_SECONDS = 0.05
_FEWEST_SAMPLES, _SAMPLES_BACK_TO_BACK, _SAMPLES_AFTER_SLEEP = 3, 101, 15


class Cost(NamedTuple):
    """Medians. Both are None for a call that fails here."""

    call: str
    back_to_back_seconds: float | None
    after_sleep_seconds: float | None
    """What the agent pays: a call costs far more once the caches have gone cold."""


class Timings(NamedTuple):
    costs: list[Cost]
    complete: bool


def time_calls(machine: Machine, devices: Sequence[tuple[int, str]], seconds: float) -> Timings:
    """Takes each device's index and UUID. Gives what was measured within so many seconds."""
    child = subprocess.Popen(
        child_command(__name__),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        output, _ = child.communicate(pickle.dumps((machine, devices, seconds)), seconds)
    except subprocess.TimeoutExpired as late:
        output = late.stdout or b""
    finally:
        child.kill()  # and no wait, since one that is stuck in the driver ignores this
    costs = [Cost(*json.loads(line)) for line in output.splitlines() if line.startswith(b'["')]
    return Timings(costs, child.returncode == 0)


def main() -> None:
    machine, devices, seconds = pickle.load(sys.stdin.buffer)
    signal.alarm(math.ceil(seconds) + 1)  # ends it even if the doctor was killed
    for cost in _costs(machine, devices):
        print(json.dumps(cost), flush=True)


def _costs(machine: Machine, devices: Sequence[tuple[int, str]]) -> Iterator[Cost]:
    driver = machine.open_driver()
    indices = sorted({index for index, _ in devices})
    identity = _working([partial(driver.describe, index) for index in indices])
    memory = _working([partial(driver.memory, uuid) for _, uuid in devices])
    yield _cost("memory", memory)
    yield _cost(ROUND, [lambda: [read() for read in memory]] if memory else [])
    for name, call in (("processes", driver.holders), ("utilization", driver.utilization)):
        yield _cost(name, _working([partial(call, uuid) for _, uuid in devices]))
    yield _cost("identity", identity)
    watched = _working([partial(driver.watch_xids, uuid) for _, uuid in devices])
    yield _cost("events", [driver.next_xid] if watched else [])


def _working(calls: Sequence[Callable[[], object]]) -> list[Callable[[], object]]:
    """This also keeps the first call, which loads code, out of the samples."""
    working = []
    for call in calls:
        with suppress(DriverError):
            call()
            working.append(call)
    return working


def _cost(name: str, calls: Sequence[Callable[[], object]]) -> Cost:
    if not calls:
        return Cost(name, None, None)
    warm = _median(calls, _SAMPLES_BACK_TO_BACK, 0)
    return Cost(name, warm, _median(calls, _SAMPLES_AFTER_SLEEP, REST_SECONDS))


def _median(calls: Sequence[Callable[[], object]], most: int, rest_seconds: float) -> float:
    samples: list[float] = []
    while len(samples) < _FEWEST_SAMPLES or (len(samples) < most and sum(samples) < _BUSY_SECONDS):
        call = calls[len(samples) % len(calls)]
        if rest_seconds:
            time.sleep(rest_seconds)
        started = time.perf_counter()
        call()
        samples.append(time.perf_counter() - started)
    return statistics.median(samples)
