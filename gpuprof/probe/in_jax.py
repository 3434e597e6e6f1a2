"""JAX's allocator, or its live arrays where that keeps no figures."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from .framework import HOST, Framework

if TYPE_CHECKING:
    from .framework import Figures
    from .stacks import Frame

_NAMES = {
    "bytes_in_use": "allocated_bytes",
    "peak_bytes_in_use": "peak_allocated_bytes",
    "num_allocs": "allocations",
}
# An allocator that does not keep these gives 0 or -1.
_OPTIONAL_NAMES = {
    "pool_bytes": "reserved_bytes",
    "peak_pool_bytes": "peak_reserved_bytes",
    "bytes_limit": "limit_bytes",
    "largest_free_block_bytes": "largest_free_bytes",
    "largest_alloc_size": "largest_allocation_bytes",
}


class Jax(Framework):
    name = "jax"

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self._used: set[int] = set()

    def is_started(self) -> bool:
        return bool(_backends())

    def figures(self, *, with_host: bool) -> dict[int, Figures]:
        found: dict[int, Figures] = {}
        backend = _main_backend()
        if backend is None or (backend.platform == "cpu" and not with_host):
            return found
        by_arrays: dict[int, int] | None = None
        for device in backend.local_devices():
            ordinal, stats = _ordinal(device), device.memory_stats()
            if stats and "bytes_in_use" in stats:
                figures = {ours: stats[key] for key, ours in _NAMES.items() if key in stats}
                for key, ours in _OPTIONAL_NAMES.items():
                    if stats.get(key, 0) > 0:
                        figures[ours] = stats[key]
            else:
                if by_arrays is None:
                    by_arrays = self._array_bytes()
                figures = {"allocated_bytes": by_arrays.get(ordinal, 0)}
            held = ("allocated_bytes", "peak_allocated_bytes", "reserved_bytes")
            if ordinal in self._used or any(map(figures.get, held)):
                self._used.add(ordinal)
                found[ordinal] = figures
        return found

    def holdings(self) -> Iterable[tuple[int, int, Iterable[Frame]]]:
        backend = _main_backend()
        for array in () if backend is None else backend.live_arrays():
            size = math.prod(array.sharding.shard_shape(array.shape)) * array.dtype.itemsize
            for device in array.sharding.addressable_devices:
                yield _ordinal(device), size, _frames(array)

    def is_failure(self, error: BaseException) -> bool:
        text = str(error)
        signs = "out of memory", "failed to allocate"
        return "RESOURCE_EXHAUSTED" in text and any(sign in text.lower() for sign in signs)

    def _array_bytes(self) -> dict[int, int]:
        held: dict[int, int] = {}
        for ordinal, size, _ in self.holdings():
            held[ordinal] = held.get(ordinal, 0) + size
        return held


def _backends() -> dict[str, Any]:
    """JAX's own ways to ask take a lock, and start a backend that is not running."""
    return dict(sys.modules["jax._src.xla_bridge"]._backends)


def _main_backend() -> Any:
    backends = _backends()
    return backends.get("cuda") or backends.get("gpu") or backends.get("cpu")


def _ordinal(device: Any) -> int:
    return HOST if device.platform == "cpu" else int(device.local_hardware_id)


def _frames(array: Any) -> Iterator[Frame]:
    traceback = array.traceback
    for frame in () if traceback is None else traceback.frames:
        yield frame.file_name, frame.line_num, frame.function_name
