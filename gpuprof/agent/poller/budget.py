"""Keeps driver calls to a share of wall time, since they hold a lock that workloads need."""

import time


class Budget:
    """A token bucket, in seconds."""

    def __init__(self, share: float, burst_seconds: float) -> None:
        self._share = share
        self._refill_seconds = burst_seconds / share
        self._full_at = time.monotonic()
        self._typical_cost = burst_seconds / 10

    def spend(self, cost: float, now: float) -> None:
        # A rare slow call was waiting for the lock, not holding it. That happens just as a job
        # starts or ends, which is no time to go blind. Calls that stay slow soon count in full.
        if cost > 10.0 * self._typical_cost:
            cost = 10.0 * self._typical_cost
        self._typical_cost += (cost - self._typical_cost) * 0.25
        self._full_at += cost / self._share
        if self._full_at < now:
            self._full_at = now

    def ready_at(self, reserve: float = 0.0) -> float:
        """When a call may next be made, if this share of the burst is to be left for others."""
        return self._full_at - (1.0 - reserve) * self._refill_seconds
