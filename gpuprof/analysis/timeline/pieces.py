"""A recording as summaries: by the minute as they are stored, or finer where detail is wanted."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gpuprof.model.snapshot import Snapshot, evolve
from gpuprof.model.times import MINUTE, Window
from gpuprof.proto import summary_pb2 as pb
from gpuprof.recording.reader import read_recordings
from gpuprof.recording.summaries import read_summaries
from gpuprof.recording.summarizer import Summarizer


class Detail(NamedTuple):
    window: Window
    row_micros: int
    """It must divide a minute."""


class Piece(NamedTuple):
    """A summary on a clock that starts at `origin`, and on which `row_micros` pass for a minute."""

    summary: pb.Summary
    part: str
    """Where it lies, as in "<=": before the first detail, and within the second."""
    origin: int = 0
    row_micros: int = MINUTE

    def real(self, micros: int) -> int:
        return self.origin + micros * self.row_micros // MINUTE


def pieces_of(
    recording: Path, window: Window, details: Sequence[Detail], part: str = ""
) -> Iterator[Piece]:
    """In no order. Each detail applies to what those before it have left."""
    if not details:
        yield from (Piece(summary, part) for summary in read_summaries(recording, window))
        return
    wanted, row_micros = details[0]
    wanted = Window(max(wanted.since, window.since), min(wanted.until, window.until))
    times: list[int] = []
    for summary, origin in _replayed(recording, wanted, row_micros):
        yield (piece := Piece(summary, f"{part}=", origin, row_micros))
        times += map(
            piece.real, (summary.observed[0].since_micros, summary.observed[0].until_micros)
        )
    # A detail runs from snapshot to snapshot, and leaves what held before and after them.
    first, last = min(times, default=wanted.since), max(times, default=wanted.since)
    if window.since < first:
        yield from pieces_of(recording, Window(window.since, first - 1), details[1:], f"{part}<")
    if last < window.until or not times:
        yield from pieces_of(recording, Window(last, window.until), details[1:], f"{part}>")


def _replayed(recording: Path, window: Window, row_micros: int) -> Iterator[tuple[pb.Summary, int]]:
    """A summary and its origin for each unbroken run of snapshots.

    Stretched time gets finer rows from the same summarizer, with all its care for peaks.
    """
    summarizer, origin = None, 0
    for entry in read_recordings([recording], window):
        if isinstance(entry, Snapshot):
            if summarizer is None:
                summarizer, origin = Summarizer(), entry.time_micros // MINUTE * MINUTE
            stretched = (entry.time_micros - origin) * (MINUTE // row_micros)
            summarizer.add(evolve(entry, time_micros=stretched, events=()))
        elif summarizer is not None:
            yield summarizer.summary(), origin
            summarizer = None
    if summarizer is not None:
        yield summarizer.summary(), origin
