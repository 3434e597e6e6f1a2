"""Print every snapshot of a recording or a live socket.

Gaps and damage are reported on standard error.
"""

import argparse
import logging
from contextlib import suppress
from pathlib import Path

from gpuprof.cli.output import output_to, refuse_binary_on_terminal, refuse_overwriting
from gpuprof.cli.parsing import (
    EMPTY_WINDOW,
    Parser,
    add_format,
    add_output,
    add_window,
    checked,
    whole_number,
    window_of,
)
from gpuprof.model.snapshot import Snapshot
from gpuprof.recording.sources import read_source
from gpuprof.views.snapshot_formats import MACHINE_FORMATS, encoder_for


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s [SOURCE] [OPTION...]"
    parser.add_argument(
        "source",
        nargs="?",
        metavar="SOURCE",
        help="a directory, a segment, unix:PATH, tcp:HOST:PORT, a file from --send, or - "
        "(default: the service's recording and your own)",
    )
    add_format(parser, MACHINE_FORMATS)
    add_output(parser)
    parser.add_argument("-f", "--follow", action="store_true", help="wait for more at the end")
    parser.add_argument(
        "-n", "--count", type=checked(whole_number), metavar="N", help="stop after N snapshots"
    )
    add_window(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.format == "pb" and arguments.output is None:
        refuse_binary_on_terminal()
    refuse_overwriting(Path((arguments.source or "").removeprefix("file:")), arguments.output)
    log = logging.getLogger("gpuprof")
    encode = encoder_for(arguments.format)
    entries = read_source(arguments.source, window_of(arguments), follow=arguments.follow)
    written = gaps = 0
    # Ctrl-C is how a live source ends, and what came before it is worth keeping.
    with output_to(arguments.output) as output, suppress(KeyboardInterrupt):
        while written != arguments.count and (entry := next(entries, None)) is not None:
            if isinstance(entry, Snapshot):
                output.write(encode(entry))
                output.flush()
                written += 1
            else:
                log.warning(entry)
                gaps += 1
    if not written and (arguments.since or arguments.until):
        log.warning(EMPTY_WINDOW)
        return 0
    return 1 if gaps and not written else 0
