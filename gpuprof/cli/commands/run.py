"""Run a command, and report the peak GPU memory of it and all its descendants.

examples:
  gpuprof run -- python train.py
  gpuprof run --max-memory 20GiB --summary gpu.json -- pytest

It exits as the command did, or with 3 past --max-memory. With no driver it exits with 1, and the
command is not started.
"""

import argparse
import logging
import os
import signal
import sys
import threading
from contextlib import ExitStack

from gpuprof.agent.job.command import CannotStart
from gpuprof.agent.job.environment import command_environment
from gpuprof.agent.job.outcome import SIGNAL_BASE
from gpuprof.agent.job.places import expire_runs, open_place
from gpuprof.agent.job.relay import obey, relayed_signals
from gpuprof.agent.job.session import Session
from gpuprof.agent.probing.probes import open_probes
from gpuprof.agent.sinks.base import Sink
from gpuprof.cli.output import logging_without_waiting
from gpuprof.cli.parsing import Parser, checked, home_path
from gpuprof.cli.polling_options import add_polling_options, plan_of
from gpuprof.cli.run_results import check_summary_path, conclude
from gpuprof.model.errors import UsageError
from gpuprof.model.sizes import parse_size

_EXPIRY_WAIT_SECONDS = 2.0


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s [OPTION...] -- COMMAND..."
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    parser.add_setting(
        "--dir",
        type=home_path,
        help="record here (default: a new folder under $XDG_STATE_HOME/gpuprof)",
    )
    parser.add_argument(
        "--summary",
        type=home_path,
        metavar="FILE",
        help="write the command's report there, as JSON",
    )
    parser.add_argument(
        "--max-memory",
        type=checked(parse_size),
        metavar="SIZE",
        help="exit with 3 if the command held more on any one GPU; it is never killed",
    )
    parser.add_setting(
        "--stacks",
        action="store_true",
        help="record which source lines hold memory, and keep PyTorch's snapshot of a failure",
    )
    parser.add_setting(
        "--no-probe", action="store_true", help="do not look inside PyTorch, JAX or TensorFlow"
    )
    add_polling_options(parser)


def run(arguments: argparse.Namespace) -> int:
    words = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not words or not words[0]:
        raise UsageError("no command is given: write it like gpuprof run -- python train.py")
    if arguments.stacks and arguments.no_probe:
        raise UsageError("--stacks needs the probe: drop either it or --no-probe")
    if arguments.summary is not None:
        check_summary_path(arguments.summary)
    plan = plan_of(arguments)
    _replace_closed_streams()
    expiry = threading.Thread(target=expire_runs, args=[plan.machine.host], daemon=True)

    with ExitStack() as cleanup:
        cleanup.callback(_drop_unwritten_messages)
        try:
            with logging_without_waiting(), relayed_signals() as relay:
                session = Session(plan, relay, cleanup)
                if number := session.first_poll():
                    return SIGNAL_BASE + number
                place = open_place(arguments.dir, plan, cleanup)
                if arguments.dir is None:
                    expiry.start()
                    cleanup.callback(expiry.join, _EXPIRY_WAIT_SECONDS)
                environment, probes = command_environment(plan.options), None
                lasting = place.directory if place and place.lasting else None
                if not arguments.no_probe:
                    probes = open_probes(plan, lasting, cleanup, stacks=bool(arguments.stacks))
                if probes is not None:
                    session.listen_to(probes)
                    environment = probes.environment(environment, words)
                outcome = session.run(
                    words,
                    environment,
                    place.recorder if place else Sink(),
                    place.directory if place else None,
                )
        except CannotStart as error:
            logging.getLogger("gpuprof").error(error)
            return error.status
        kept = place is not None and place.lasting and not place.recorder.dropped
        status = conclude(outcome, probes, arguments.summary, arguments.max_memory, kept=kept)

    # A shell leaves its loop or script at Ctrl-C only if its child has died of that.
    if relay.interrupted and outcome.code == -signal.SIGINT and status == outcome.status:
        obey(signal.SIGINT)
    return status


def _replace_closed_streams() -> None:
    """The replacements close on exec, so the command finds them closed too."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115


def _drop_unwritten_messages() -> None:
    """With a full or broken standard error, Python would exit with 120."""
    try:
        sys.stderr.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
