import json
import threading

import gpuprof
from gpuprof.probe.spans import MAX_NAME_LENGTH, MAX_NAMES, OTHER_NAMES
from tests.harness import GIB


def test_outside_a_run_a_span_does_nothing():
    threads = threading.active_count()
    with gpuprof.span("forward") as value:
        assert (value, threading.active_count()) == (None, threads)


def test_a_peak_is_exact_only_where_the_frameworks_own_counter_shows_it(probed, gpus):
    result = probed(
        """
        import gpuprof, torch
        with gpuprof.span("load"):
            weights = torch.empty(GIB)
        with gpuprof.span("step"):
            with gpuprof.span("forward"):
                kept = torch.empty(GIB)
                torch.free(torch.empty(3 * GIB))
        with gpuprof.span("lesser"):
            torch.free(kept)
        print(torch.cuda.memory_stats_as_nested_dict(0)["allocated_bytes"]["all"]["peak"] // GIB)
        with gpuprof.span("reset"):
            torch.cuda.reset_peak_memory_stats()
            torch.free(torch.empty(2 * GIB))
        """
    )

    assert result.stdout == "5\n"
    assert {name: span[4:] for name, span in result.spans().items()} == {
        "load": (0, GIB, GIB, False),
        "step": (GIB, 5 * GIB, 2 * GIB, False),
        "forward": (GIB, 5 * GIB, 2 * GIB, False),
        "lesser": (2 * GIB, 2 * GIB, GIB, True),
        "reset": (GIB, 3 * GIB, GIB, True),
    }
    assert {(event.uuid, event.code) for event in result.events("span")} == {(gpus[0].uuid, 1)}


def test_every_run_is_counted_in_few_events_and_names_are_bounded(probed):
    result = probed(
        """
        import gpuprof, torch
        torch.empty(GIB)
        for _ in range(20_000):
            with gpuprof.span("x" * 500 + "y"):
                pass
        for step in range(500):
            with gpuprof.span(f"step {step} \\udcff"):
                pass
        """
    )

    events = result.events("span")
    assert sum(event.code for event in events) == 20_500
    assert len(events) < 500
    assert len(result.spans()) == MAX_NAMES + 1
    assert {"x" * MAX_NAME_LENGTH, "step 0 \\udcff", OTHER_NAMES} <= result.spans().keys()


def test_with_no_framework_a_span_has_only_its_time_and_errors_pass_through(probed):
    result = probed(
        """
        import sys, time, gpuprof
        with gpuprof.span("wait"):
            time.sleep(0.01)
            sys.exit(7)
        """
    )

    span = result.spans()["wait"]
    assert (result.code, span.peak_bytes) == (7, None)
    assert span.microseconds >= 10_000
    assert span.start_micros > result.snapshots[0].time_micros - 10**6


def test_the_summary_has_the_spans_of_a_process_that_is_on_no_gpu(probed, tmp_path):
    summary = tmp_path / "summary.json"
    probed("import gpuprof\nwith gpuprof.span('load'): pass", "--summary", summary)

    assert [(s["name"], s["runs"]) for s in json.loads(summary.read_text())["spans"]] == [
        ("load", 1)
    ]
