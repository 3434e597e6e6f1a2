"""Reads those fields of a Summary that take more than an attribute."""

import functools
from array import array

from gpuprof.model.times import Window
from gpuprof.proto import summary_pb2 as pb


def host_of(piece: pb.Summary) -> str | None:
    return piece.host if piece.HasField("host") else None


def observed_in(piece: pb.Summary) -> list[Window]:
    return [Window(span.since_micros, span.until_micros) for span in piece.observed]


def minutes_of(series: pb.Series) -> "array[int]":
    """Nearly all run unbroken, and then their ends tell. Only what this gives has been checked.

    The result may be shared: do not change it.
    """
    minutes = series.minute
    if (count := len(minutes)) and minutes[-1] - (first := minutes[0]) == count - 1:
        return _unbroken(first, count)
    return array("q", minutes[:])


@functools.lru_cache(4)
def _unbroken(first: int, count: int) -> "array[int]":
    return array("q", range(first, first + count))
