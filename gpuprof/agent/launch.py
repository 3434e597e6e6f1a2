"""Starts the process of a polling child.

It shares no stream and no terminal with us, so one that is stuck holds no pipeline open.
"""

import gc
import os
import signal
import socket
import sys
import time
from typing import NamedTuple, NoReturn, Protocol

from gpuprof.agent.poller.vitals import READER_CALL, Call, create_vitals, map_vitals

_NEEDED_BY_BOTH = (
    *("locale", "shutil"),  # by argparse here, and by ctypes there
    *("gpuprof.agent.poller.channel", "gpuprof.collect.host", "gpuprof.collect.readings"),
)


class _Process(Protocol):
    def kill(self) -> None: ...

    def poll(self) -> int | None: ...


class Launched(NamedTuple):
    process: _Process
    connection: socket.socket
    vitals: memoryview

    def has_ended(self, wait_seconds: float = 0.0) -> bool:
        """A child that is stuck in the driver ignores even SIGKILL until its call returns."""
        deadline = time.monotonic() + wait_seconds
        while self.process.poll() is None:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.001)
        return True


_forked_early: list[Launched] = []


def launch() -> Launched:
    return _forked_early.pop() if _forked_early else _launch(forked=False)


def fork_early() -> None:
    """Have the next child load its libraries while this process loads its own.

    That halves the time of `gpuprof snapshot`, and lets an agent share memory with its child. It
    is safe only at the start of the program, with no thread running and the driver not opened.
    """
    for module in _NEEDED_BY_BOTH:
        __import__(module)
    gc.freeze()  # a collection would write to every shared page
    _forked_early.append(_launch(forked=True))


def _launch(*, forked: bool) -> Launched:
    ours, theirs = socket.socketpair()
    with theirs, open(create_vitals(), "rb") as vitals_file:
        try:
            vitals = map_vitals(vitals_file.fileno())
            vitals[READER_CALL] = Call.START
            start = _Forked if forked else _spawn
            return Launched(start(theirs.fileno(), vitals_file.fileno()), ours, vitals)
        except OSError:
            ours.close()
            raise


def child_command(module: str, *numbers: int) -> list[str]:
    """Calls the module's `main` with these, in a new interpreter that imports from where we do."""
    code = f"import sys; sys.path[:] = sys.argv[1:]; from {module} import main; main(*{numbers})"
    return [sys.executable, "-c", code, *(path for path in sys.path if isinstance(path, str))]


def _spawn(*descriptors: int) -> _Process:
    import subprocess

    return subprocess.Popen(
        child_command("gpuprof.agent.poller.main", *descriptors),
        pass_fds=descriptors,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


class _Forked:
    def __init__(self, *descriptors: int) -> None:
        self._status: int | None = None
        self._pid = os.fork()
        if self._pid == 0:
            _become_poller(*descriptors)

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self._pid, signal.SIGKILL)

    def poll(self) -> int | None:
        if self._status is None:
            try:
                pid, status = os.waitpid(self._pid, os.WNOHANG)
            except ChildProcessError:  # SIGCHLD is ignored, so the kernel has reaped it
                pid, status = self._pid, 0
            self._status = status if pid else None
        return self._status


def _become_poller(*descriptors: int) -> NoReturn:
    try:
        os.setsid()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for inherited in {int(name) for name in os.listdir("/proc/self/fd")} - {*descriptors}:
            os.dup2(nowhere, inherited)
        import gpuprof.collect.nvml
        import gpuprof.collect.processes  # noqa: F401
        from gpuprof.agent.poller.main import main

        main(*descriptors)
    finally:
        os._exit(1)
