"""Where a command's words go: results to standard output or a file, all else to standard error."""

import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from gpuprof.model.errors import GpuprofError, UsageError
from gpuprof.model.text import printable


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        if getattr(record, "bare", False):  # a line of JSON, for a log collector
            return record.getMessage()
        label = "warning: " if record.levelno == logging.WARNING else ""
        return printable(f"gpuprof: {label}{record.getMessage()}")


def log_to(handler: logging.Handler) -> None:
    handler.setFormatter(_OneLine())
    log = logging.getLogger("gpuprof")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)


@contextmanager
def logging_without_waiting() -> Iterator[None]:
    from gpuprof.agent.log_queue import QueuedStderr

    log_to(handler := QueuedStderr())
    try:
        yield
    finally:
        handler.close()
        log_to(logging.StreamHandler())


def prompt_if_pasting(source: Path) -> None:
    if str(source) == "-" and sys.stdin.isatty():
        logging.getLogger("gpuprof").info("paste the error, then press Enter and Ctrl-D")


def refuse_binary_on_terminal() -> None:
    if sys.stdout.isatty():
        raise UsageError(
            "binary output would garble this terminal: redirect it to a file or a pipe"
        )


def refuse_overwriting(source: Path, *targets: Path | None) -> None:
    for target in filter(None, targets):
        if target.is_file() and source.is_file() and target.samefile(source):
            raise UsageError(f"{target} is the file to read: write to another")


@contextmanager
def output_to(path: Path | None) -> Iterator[IO[bytes]]:
    """Standard output, or a file that appears whole or not at all."""
    if path is None or str(path) == "-":
        yield sys.stdout.buffer
        return
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        with path.open("wb") as device:
            yield device
        return
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            yield file
        partial.replace(target)
    except OSError as error:
        raise GpuprofError(f"cannot write {path}: {error.strerror}; choose another place") from None
    finally:
        if partial.exists():
            partial.unlink()


@contextmanager
def text_output_to(path: Path | None) -> Iterator[IO[str]]:
    """As `output_to`. A character that the encoding lacks becomes a question mark."""
    with output_to(path) as stream:
        encoding = sys.stdout.encoding if stream is sys.stdout.buffer else "utf-8"
        text = io.TextIOWrapper(stream, encoding, errors="replace")
        try:
            yield text
        finally:
            text.detach()
