"""The one way to read a Series' minutes. Nearly all run unbroken, and then their ends tell."""

import functools
from array import array

from gpuprof.proto import summary_pb2 as pb


def minutes_of(series: pb.Series) -> "array[int]":
    """The result may be shared: do not change it."""
    minutes = series.minute
    if (count := len(minutes)) and minutes[-1] - (first := minutes[0]) == count - 1:
        return _unbroken(first, count)
    return array("q", minutes[:])


@functools.lru_cache(4)
def _unbroken(first: int, count: int) -> "array[int]":
    return array("q", range(first, first + count))
