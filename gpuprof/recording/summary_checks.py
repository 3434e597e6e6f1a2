"""What analysis takes for granted in a summary. A checksum shows only that it is as written."""

import operator
from collections.abc import Iterator

from google.protobuf.message import DecodeError

from gpuprof.model import wire
from gpuprof.model.errors import UsageError
from gpuprof.model.times import LATEST, MINUTE
from gpuprof.proto import summary_pb2 as pb
from gpuprof.recording.layout import Segment
from gpuprof.recording.segment_reader import LONGEST_SILENCE
from gpuprof.recording.summary_fields import minutes_of


def is_sound(summary: pb.Summary, segment: Segment) -> bool:
    edges = [time for span in summary.observed for time in (span.since_micros, span.until_micros)]
    limit = min(segment.limit_micros + LONGEST_SILENCE, LATEST)
    if not edges or edges != sorted(edges) or edges[0] < segment.start_micros or edges[-1] > limit:
        return False
    first, last = edges[0], edges[-1]
    processes = [entry for device in summary.devices for entry in device.processes]
    events = [*summary.events, *summary.spans]
    try:
        wire.options_from_proto(summary.options)
        for timed in events:
            wire.checked_time(timed.event.span.all_start_micros)
        for device in summary.devices:
            wire.checked_time(device.device.processes_time_micros)
            if device.device.resources:
                return False
        for entry in processes:
            wire.checked_time(entry.process.start_micros)
            wire.checked_time(entry.orphaned_micros)
    except (DecodeError, UsageError):
        return False
    return (
        all(first <= timed.time_micros <= last for timed in events)
        and all(first <= entry.first_micros <= entry.last_micros <= last for entry in processes)
        and _are_tables(_series(summary), first // MINUTE, last // MINUTE)
    )


def _series(summary: pb.Summary) -> Iterator[pb.Series]:
    for device in summary.devices:
        yield from (device.used, device.free, device.unattributed, device.utilization)
        for entry in device.processes:
            yield entry.used
            if entry.HasField("allocator"):
                yield from (entry.allocated, entry.reserved)
            yield from (line.live for line in entry.source_lines)


def _are_tables(all_series: Iterator[pb.Series], first_minute: int, last_minute: int) -> bool:
    checked = None  # most series have the minutes of the one before
    for series in all_series:
        minutes = minutes_of(series)
        if not (
            len(minutes)
            == len(series.low)
            == len(series.high)
            == len(series.high_offset_micros)
            == len(series.mean)
            == len(series.known_micros)
        ):
            return False
        if minutes and minutes is not checked:
            if not all(map(operator.lt, [first_minute - 1, *minutes], [*minutes, last_minute + 1])):
                return False
            checked = minutes
    return True
