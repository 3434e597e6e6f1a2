"""Reads a pickle that anyone may have written.

Refusing every class keeps its code from running. But a few bytes can still make the unpickler
take gigabytes, hash for ever or overflow its stack, so it runs in a child that has limits.
"""

import faulthandler
import gc
import io
import os
import pickle
import resource
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeVar, cast

import psutil

from gpuprof.model.errors import GpuprofError
from gpuprof.model.sizes import MIB

_Result = TypeVar("_Result")

# Real snapshots load at tens of MiB a second, and take about 15 times their size.
_SPARE_BYTES = 256 * MIB
_BYTES_PER_BYTE = 60
_BYTES_PER_SECOND = 2 * MIB
_SPARE_SECONDS = 2

_FIX = "write a snapshot with torch.cuda.memory._dump_snapshot(FILE)"
_TOO_COSTLY = f"the pickle is too deeply nested or too costly to be a memory snapshot: {_FIX}"


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str, /) -> NoReturn:
        raise GpuprofError(
            f"the pickle refers to code ({module[:80]}.{name[:80]}), which a memory snapshot "
            f"never does; nothing was run: {_FIX}"
        )


def read_pickle(content: bytes, read: Callable[[object], _Result]) -> _Result:
    """What `read` makes of the pickle's data. It must take time linear in the pickle's size."""
    incoming, outgoing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.close(incoming)
            with open(outgoing, "wb") as pipe:
                pickle.dump(_in_child(content, read), pipe)
        finally:
            os._exit(0)
    os.close(outgoing)
    try:
        with open(incoming, "rb") as pipe:
            answer = pipe.read()
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    finally:
        with suppress(ChildProcessError):  # where SIGCHLD is ignored, the kernel reaps it
            os.waitpid(child, 0)
    try:
        result = pickle.loads(answer)  # written by the child above, and not by the file's author
    except (EOFError, pickle.UnpicklingError):  # a limit ended it before it had answered
        raise GpuprofError(_TOO_COSTLY) from None
    if isinstance(result, Exception):
        raise result
    return cast(_Result, result)


def _in_child(content: bytes, read: Callable[[object], _Result]) -> _Result | Exception:
    gc.disable()  # everything loaded stays in use, and scanning it would double the time
    faulthandler.disable()
    _lower_limit(resource.RLIMIT_CORE, 0)
    room = _SPARE_BYTES + _BYTES_PER_BYTE * len(content)
    _lower_limit(resource.RLIMIT_AS, psutil.Process().memory_info().vms + room)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, _SPARE_SECONDS + len(content) / _BYTES_PER_SECOND)
    try:
        data = _load(content)
        signal.setitimer(signal.ITIMER_PROF, 0)
        return read(data)
    except MemoryError:
        return GpuprofError(_TOO_COSTLY)
    except Exception as error:
        return error


def _load(content: bytes) -> object:
    try:
        return _DataOnly(io.BytesIO(content)).load()
    except (GpuprofError, MemoryError):
        raise
    except Exception:  # damaged opcodes raise nearly anything
        raise GpuprofError(
            f"the pickle is cut short or damaged: copy it again, or {_FIX}"
        ) from None


def _lower_limit(kind: int, limit: int) -> None:
    soft, hard = resource.getrlimit(kind)
    if soft == resource.RLIM_INFINITY or limit < soft:
        resource.setrlimit(kind, (limit, hard))
