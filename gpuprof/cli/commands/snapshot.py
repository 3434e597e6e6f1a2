"""Show who holds GPU memory now. It needs no agent and no root."""

import argparse

from gpuprof.agent.one_shot import DEFAULT_TIMEOUT_SECONDS, take_snapshot
from gpuprof.cli.output import output_to, refuse_binary_on_terminal, text_output_to
from gpuprof.cli.parsing import Parser, add_format, add_output, checked
from gpuprof.cli.polling_options import add_polling_options, plan_of
from gpuprof.model.times import parse_duration
from gpuprof.views.snapshot_formats import MACHINE_FORMATS, encoder_for


def add_arguments(parser: Parser) -> None:
    add_format(parser, ("table", *MACHINE_FORMATS))
    add_output(parser)
    parser.add_argument(
        "--timeout",
        type=checked(parse_duration),
        default=DEFAULT_TIMEOUT_SECONDS,
        metavar="DURATION",
        help="how long to wait for the driver (default: 8s)",
    )
    add_polling_options(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.format == "pb" and arguments.output is None:
        refuse_binary_on_terminal()
    snapshot = take_snapshot(plan_of(arguments), arguments.timeout)
    if arguments.format == "table":
        from gpuprof.views.snapshot_table import print_snapshot

        with text_output_to(arguments.output) as text:
            print_snapshot(snapshot, text)
    else:
        with output_to(arguments.output) as output:
            output.write(encoder_for(arguments.format)(snapshot))
