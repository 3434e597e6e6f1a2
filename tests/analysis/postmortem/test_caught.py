"""A program that catches a failed allocation, and goes on."""

import shlex

import pytest

from gpuprof.model.sizes import GIB
from tests.analysis.postmortem.probed_stories import error_text, exits, oom, probed
from tests.analysis.postmortem.stories import at, history, job

SKIPPED_BATCH = oom(100, 60, 30, 30, free=49.5), error_text(60, 30, 0, 49.5)
AT_ITS_CAP = (
    oom(130, 4, 30, 30, free=49.5, cap=32),
    error_text(4, 30, 0, 49.5, "32.00 GiB allowed; "),
)


def story(*events, end=105, code=1, busy_until=105):
    """It allocates ten times a second while it is busy."""
    victim = job(1, (0, 30.5), (end, None))
    snapshots = history([victim], end + 5, events=[*events, exits(end, code)], quiet=1)
    return probed(snapshots, busy_until=busy_until, allocations_a_second=10)


def test_a_crash_some_steps_later_is_not_blamed_on_it(why):
    ask = why(story(SKIPPED_BATCH[0]))

    ending, shortage = ask("--pid", 1), ask()

    assert ending["cause"] == "none"
    assert (shortage["cause"], shortage["time"]) == ("too_large", at(100))
    assert shortage["summary"].endswith("It carried on.")


def test_a_handler_that_allocates_for_a_moment_has_not_gone_on(why):
    answer = why(story(SKIPPED_BATCH[0], busy_until=102))("--pid", 1)
    assert (answer["cause"], "carried on" in answer["summary"]) == ("too_large", False)


def test_a_crash_on_a_brimful_card_with_no_failed_request_is_only_a_guess(why):
    snapshots = history([job(1, (0, 30), (90, 79.9), (100, None))], 110, events=[exits(100, 1)])

    answer = why(probed(snapshots))("--pid", 1)

    assert (answer["cause"], answer["confidence"]) == ("too_large", "low")


def test_what_a_retry_took_before_the_news_came_is_left_out(why):
    victim = job(1, (100, 70.5), (110, None))
    events = [SKIPPED_BATCH[0], exits(110, 0)]

    answer = why(probed(history([victim], 115, events=events)))("--at", at(100))

    assert (answer["victim"]["used_bytes"], answer["free_bytes"]) == (30.5 * GIB, 49.5 * GIB)
    assert answer["split"]["outside_bytes"] == GIB // 2


@pytest.mark.parametrize("busy_until", [0, 130])
def test_of_a_logs_errors_the_one_that_ended_the_job_is_explained(why, tmp_path, busy_until):
    events, texts = zip(SKIPPED_BATCH, AT_ITS_CAP, strict=True)
    (log := tmp_path / "job.log").write_text("".join(texts))

    answer = why(story(*events, end=131, busy_until=busy_until))("--log", log)

    assert (answer["cause"], answer["log"]) == (
        "limit",
        {"cause": "limit", "line": 4, "agrees": True},
    )


def test_a_log_alone_points_to_its_last_error(cli, tmp_path):
    (log := tmp_path / "job.log").write_text(SKIPPED_BATCH[1] + AT_ITS_CAP[1])
    assert "on line 4, suggests limit" in cli("why", "--log", log, "--json").stdout


def test_a_suggested_command_works_as_printed(why, cli):
    (advice,) = why(story(SKIPPED_BATCH[0], code=0))()["advice"]
    assert "Cause  too_large" in cli(*shlex.split(advice.partition("gpuprof ")[2])).stdout
