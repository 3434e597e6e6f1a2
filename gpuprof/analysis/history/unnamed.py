"""Memory that no process accounts for, cut into the jobs that it seems to belong to."""

from collections.abc import Iterator

from gpuprof.analysis.history.rows import Rows
from gpuprof.model.sizes import MIB

_EMPTY = 256 * MIB


def jobs_in(rows: Rows, low_before: int, total_bytes: int | None) -> Iterator[tuple[Rows, bool]]:
    """Each job's rows, and whether it ends with them. `low_before` is 0 unless one is running."""
    full = 0.95 * total_bytes if total_bytes else float("inf")
    lows, highs = rows.low, rows.high
    highest = max(low_before, *highs)
    if highest < _EMPTY:
        return
    if min(lows) >= (0.75 if highest >= full else 0.1) * highest:
        yield rows, False
        return
    start = 0 if low_before else None
    high_before = low_before
    for place, (low, high) in enumerate(zip(lows, highs, strict=True)):
        if start is None and high >= _EMPTY:
            start = place
        share_left = 0.75 if max(high, high_before) >= full else 0.1
        if start is not None and (low < share_left * low_before or high < _EMPTY):
            yield rows.part(start, place + 1), True
            start = None
        low_before, high_before = (0, 0) if start is None else (low, high)
    if start is not None:
        yield rows.part(start, len(lows)), False
