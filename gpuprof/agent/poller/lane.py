"""What a child's two threads share: a lane for each device, and a way to wake each other."""

import math
import os
import select
from contextlib import suppress

from gpuprof.collect.machine import Failure, Memory
from gpuprof.model.selection import Gpu


class Lane:
    """Times are on the monotonic clock."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.uuid = gpu.key

        # Written by the memory thread.
        self.memory: Memory | Failure | None = None
        self.active_until = -math.inf
        self.high = 0
        # Written by the listing thread.
        self.has_processes = False
        self.listed_at = -math.inf
        self.listed_used = 0
        self.unattributed: int | None = None
        self.utilization: int | Failure | None = None
        self.failed_surveys = 0
        # The memory thread asks for a listing, and the listing thread puts these back.
        self.listing_due = -math.inf
        self.urgency = 0.0


class Doorbell:
    """A wait that another thread can cut short. Unlike Event's, it costs one system call."""

    def __init__(self) -> None:
        self._listen, self._ring = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._ring, b".")

    def wait(self, seconds: float) -> None:
        if select.select((self._listen,), (), (), max(0.0, seconds))[0]:
            os.read(self._listen, 4096)
