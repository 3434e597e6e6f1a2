"""Summaries agree with the snapshots, however they are come by and wherever they are cut."""

import itertools
import random

import pytest

from gpuprof import Device, Process, Snapshot
from gpuprof.model.times import Window
from gpuprof.recording.directory import Retention
from gpuprof.recording.summaries import read_summaries
from gpuprof.recording.writer import RecordingWriter
from gpuprof.simulation.machine import Card, Job, SimulatedMachine
from gpuprof.simulation.playback import play
from tests.recording.histories import NOON, SECOND, busy_history, record

HISTORY = busy_history(500, start=NOON - 230 * SECOND)


def from_summaries(directory, window):
    """For each device and process, its peak and its byte-seconds."""
    totals = {}
    for piece in read_summaries(directory, window):
        for device in piece.devices:
            named = [
                (None, device.used),
                *((p.process.resource_id, p.used) for p in device.processes),
            ]
            for pid, series in filter(lambda pair: pair[1].minute, named):
                peak, area = totals.get((device.device.uuid, pid), (0, 0))
                area += sum(m * t for m, t in zip(series.mean, series.known_micros, strict=True))
                totals[device.device.uuid, pid] = max(peak, *series.high), area
    return totals


def from_snapshots(snapshots, window):
    totals = {}
    for snapshot, following in itertools.pairwise([*snapshots, snapshots[-1]]):
        held = min(following.time_micros, window.until + 1) - max(
            snapshot.time_micros, window.since
        )
        if held <= 0 and not window.since <= snapshot.time_micros <= window.until:
            continue
        for device in snapshot.devices:
            for pid, used in [
                (None, device.used_bytes),
                *((p.pid, p.used_bytes) for p in device.processes),
            ]:
                peak, area = totals.get((device.uuid, pid), (0, 0))
                totals[device.uuid, pid] = max(peak, used), area + used * held
    return {key: (peak, pytest.approx(area, rel=1e-6)) for key, (peak, area) in totals.items()}


def windows():
    chance = random.Random(3)
    yield Window()
    yield Window(NOON - 60 * SECOND, NOON + 120 * SECOND)
    for _ in range(25):
        yield Window(*sorted(NOON + chance.randrange(-250 * SECOND, 290 * SECOND) for _ in "ab"))


@pytest.mark.parametrize("state", ["stored", "deleted", "damaged", "growing"])
def test_any_window_has_the_snapshots_peaks_and_byte_seconds(tmp_path, state):
    writer = RecordingWriter(tmp_path)
    writer.write(HISTORY)
    if state != "growing":
        writer.close()
    for summary in tmp_path.glob("*.summary"):
        if state == "deleted":
            summary.unlink()
        elif state == "damaged":
            summary.write_bytes(summary.read_bytes()[:-1])

    for window in windows():
        assert from_summaries(tmp_path, window) == from_snapshots(HISTORY, window)
        spans = [span for piece in read_summaries(tmp_path, window) for span in piece.observed]
        assert all(a.until_micros == b.since_micros for a, b in itertools.pairwise(spans))
    writer.close()


def test_a_stored_summary_spares_the_segment_a_replay(tmp_path):
    for segment in record(tmp_path, HISTORY):
        segment.write_bytes(bytes(segment.stat().st_size))
    assert from_summaries(tmp_path, Window()) == from_snapshots(HISTORY, Window())


@pytest.mark.parametrize("stored", [True, False])
def test_a_gap_is_not_observed_and_ends_no_process(tmp_path, stored):
    before, after = HISTORY[:100], HISTORY[150:200]
    record(tmp_path, before + after)
    if not stored:
        next(tmp_path.glob("*.summary")).unlink()

    (piece,) = read_summaries(tmp_path)

    assert [(span.since_micros, span.until_micros) for span in piece.observed] == [
        (run[0].time_micros, run[-1].time_micros) for run in (before, after)
    ]
    observed = sum(span.until_micros - span.since_micros for span in piece.observed)
    assert sum(piece.devices[0].used.known_micros) == observed
    assert not any(process.ended for device in piece.devices for process in device.processes)


@pytest.mark.parametrize(("absence", "processes"), [(2, 1), (30, 2)])
def test_a_pid_with_no_start_time_that_returns_much_later_is_new(tmp_path, absence, processes):
    job = Job(Process(pid=7), 0, [(0, 100), (5, None), (5 + absence, 200)])
    record(tmp_path, list(play(SimulatedMachine([Card()], [job]), NOON, 50)))

    (piece,) = read_summaries(tmp_path)

    assert len(piece.devices[0].processes) == processes


def test_an_agents_segment_ends_before_it_remembers_too_many_processes(tmp_path):
    def snapshot(pid):
        device = Device(id=0, processes=(Process(pid=pid),), processes_complete=True)
        return Snapshot(time_micros=NOON + pid * 10_000, sequence=pid, devices=(device,))

    record(tmp_path, list(map(snapshot, range(1, 601))), per_frame=100, retention=Retention())

    counts = [len(piece.devices[0].processes) for piece in read_summaries(tmp_path)]
    assert (len(counts), sum(counts)) == (2, 600)


def test_a_peak_between_two_equal_listings_shares_its_minutes_row(tmp_path):
    def snapshot(sequence, seconds, peak):
        device = Device(id=0, processes=(Process(pid=7, used_bytes=100, peak_bytes=peak),))
        return Snapshot(time_micros=NOON + seconds * SECOND, sequence=sequence, devices=(device,))

    record(tmp_path, [snapshot(1, 59, 100), snapshot(2, 61, 900), snapshot(3, 63, 900)])

    (piece,) = read_summaries(tmp_path)

    used = piece.devices[0].processes[0].used
    assert piece.complete  # so the stored summary was found sound
    assert (used.low, used.high, used.mean) == ([100, 100], [100, 900], [100, 100])
    assert used.known_micros == [SECOND, 3 * SECOND]
