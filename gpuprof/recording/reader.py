"""Reads recordings: snapshots in order, and the gaps between them."""

import heapq
import os
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path

from gpuprof.model.access import refusal
from gpuprof.model.errors import GpuprofError
from gpuprof.model.gap import Gap
from gpuprof.model.snapshot import Snapshot
from gpuprof.model.times import ALL_TIME, LATEST, SECOND, Window
from gpuprof.recording.continuity import break_between
from gpuprof.recording.layout import Segment, default_directories, find_recordings, segments_in
from gpuprof.recording.segment_reader import Loss, SegmentReader

_FOLLOW_SECONDS = 0.2
_STILL_BEING_WRITTEN = 3 * SECOND


def recordings_in(directories: Sequence[Path]) -> list[Path]:
    """The recordings in or below these directories, or with none, in the default ones."""
    recordings = []
    for directory in directories:
        if os.path.isfile(directory):
            raise GpuprofError(
                f"{directory} is a file, and a recording is a directory: give a job's log to "
                "'why --log', a memory snapshot to 'inspect', and nvidia-smi's log to 'import'"
            )
        if not (found := list(find_recordings(directory))):
            problem = "holds no recording" if directory.exists() else "does not exist"
            raise GpuprofError(f"{directory} {problem}: name the --dir of an agent")
        recordings += found
    if not directories:
        places = default_directories()
        recordings = [recording for place in places for recording in find_recordings(place)]
        if not recordings:
            raise GpuprofError(
                f"there is no recording in {places[0]} or {places[1]}: "
                "name a directory, or start one with 'gpuprof agent'"
            )
    return list({recording.resolve(): recording for recording in recordings}.values())


def read_recordings(
    recordings: Sequence[Path], window: Window = ALL_TIME, *, follow: bool = False
) -> Iterator[Snapshot | Gap]:
    """Several recordings are merged by time."""
    readers = [RecordingReader(recording, window) for recording in recordings]
    while True:
        past_window = time.time() * SECOND > window.until + _STILL_BEING_WRITTEN
        yield from heapq.merge(*(reader.read() for reader in readers), key=_time_of)
        if not follow or past_window:
            break
        time.sleep(_FOLLOW_SECONDS)
    for reader in readers:
        yield from reader.last_gap()


class RecordingReader:
    """Reads a directory, or one segment file, and can come back for what is added later."""

    def __init__(self, path: Path, window: Window = ALL_TIME) -> None:
        self._path = path
        self._window = window
        self._serial = -1
        self._rest: Iterator[Snapshot | Gap | None] = self._everything()
        self._previous: Snapshot | None = None
        self._loss: Loss | None = None

    def read(self) -> Iterator[Snapshot | Gap]:
        """Yield what is there now."""
        return iter(lambda: next(self._rest), None)

    def last_gap(self) -> Iterator[Gap]:
        """The loss that no snapshot follows, if there is one."""
        if self._loss is not None:
            yield from self._gap_until(None, self._loss)

    def _everything(self) -> Iterator[Snapshot | Gap | None]:
        """Never ends: None means that there is no more for now."""
        try:
            while True:
                for segment in self._unread_segments():
                    self._serial = segment.serial
                    yield from self._read_segment(segment.path)
                yield None
        except OSError as error:
            raise refusal(Path(error.filename or self._path), error) from None

    def _unread_segments(self) -> list[Segment]:
        if not self._path.is_dir():
            return [Segment(0, 0, self._path)] if self._serial < 0 else []
        segments = segments_in(self._path, self._window)
        return [segment for segment in segments if segment.serial > self._serial]

    def _read_segment(self, path: Path) -> Iterator[Snapshot | Gap | None]:
        try:
            file = path.open("rb")
        except FileNotFoundError:  # it expired just now
            return
        with file:
            reader = SegmentReader(path, file, self._window.since)
            while True:
                if (yield from self._in_window(reader.read(), reader)) or reader.finished:
                    return
                yield None

    def _in_window(
        self, entries: Iterable[Snapshot | Loss], reader: SegmentReader
    ) -> Generator[Snapshot | Gap, None, bool]:
        """Returns whether the end of the window was passed."""
        for entry in entries:
            if isinstance(entry, Loss):
                if self._loss is None or (entry.stated and not self._loss.stated):
                    self._loss = entry
                continue
            loss, self._loss = self._loss, None
            if entry.time_micros >= self._window.since:
                if loss is None and (
                    why := break_between(self._previous, entry, reader.max_silence_micros)
                ):
                    loss = Loss(why)
                if loss is not None:
                    yield from self._gap_until(entry.time_micros, loss)
            self._previous = entry
            if entry.time_micros > self._window.until:
                return True
            if entry.time_micros >= self._window.since:
                yield entry
        return False

    def _gap_until(self, until: int | None, loss: Loss) -> Iterator[Gap]:
        since = self._previous.time_micros if self._previous else loss.since_micros
        if (since or 0) <= self._window.until and (until or LATEST) >= self._window.since:
            yield Gap(since, until, loss.reason)


def _time_of(entry: Snapshot | Gap) -> int:
    return entry.time_micros if isinstance(entry, Snapshot) else entry.until_micros or 0
