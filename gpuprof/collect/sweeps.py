"""One round of memory reads, as made at every poll.

After each sleep the processor's caches are cold, so a round costs about as much as the amount of
different code that it runs. Repeating the same few steps for each device is nearly free.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gpuprof.collect.machine import Failure, Memory, Sweep, SweepOrders, answer_or_failure


class StructCall(NamedTuple):
    """A C function that fills in a struct for a handle, and returns 0 or an error's code."""

    function: Callable[[Any, Any], int]
    structs: "ctypes.Array[Any]"
    """One for each device."""
    handles: Sequence[Sequence[Any]]
    """For each device, a list whose first item is its current handle."""
    interpret: Callable[[str, int, Any], Memory]
    """Takes the UUID, the code and the struct."""


def plain_sweep(orders: SweepOrders, read: Callable[[str], Memory]) -> Sweep:
    return lambda: [(uuid, _attempt(orders, uuid, read, uuid)) for uuid in orders.marks]


def struct_sweep(orders: SweepOrders, call: StructCall) -> Sweep:
    """Compares bytes, and looks into a struct only when it has changed."""
    function, structs, sign = call.function, list(call.structs), orders.sign
    steps = list(zip(orders.marks.values(), call.handles, map(ctypes.byref, structs), strict=True))
    contents = memoryview(call.structs).tobytes
    successes = [0] * len(steps)
    known_contents = b""
    known: dict[str, bytes] = {}

    def sweep() -> Sequence[tuple[str, Memory | Failure]]:
        nonlocal known_contents
        codes = []
        for sign[0], handles, pointer in steps:
            codes.append(function(handles[0], pointer))
        sign[0] = 0
        if codes == successes and contents() == known_contents:
            return ()
        known_contents, news = contents(), []
        for uuid, code, struct in zip(orders.marks, codes, structs, strict=True):
            if code or bytes(struct) != known.get(uuid):
                memory = _attempt(orders, uuid, call.interpret, uuid, code, struct)
                news.append((uuid, memory))
                known[uuid] = bytes(struct)
                if code or isinstance(memory, Failure):  # then the same bytes would be news again
                    known[uuid] = known_contents = b""
        return news

    return sweep


def _attempt(
    orders: SweepOrders, uuid: str, read: Callable[..., Memory], *arguments: object
) -> Memory | Failure:
    orders.sign[0] = orders.marks[uuid]
    try:
        return answer_or_failure(read, *arguments)
    finally:
        orders.sign[0] = 0
