"""All that runs as the interpreter starts. The rest loads with a framework, or the first span."""

import os
import sys

from .imports import ImportWatcher

DIRECTORY_VARIABLE = "_GPUPROF_PROBE"
STACKS_VARIABLE = "_GPUPROF_PROBE_STACKS"

TYPE_CHECKING = False  # importing typing would cost more than all of this
if TYPE_CHECKING:
    from collections.abc import Callable

    from .reporter import Reporter
    from .spans import Name, Span

_directory = os.environ.get(DIRECTORY_VARIABLE, "")
_snapshot_directory = os.environ.get(STACKS_VARIABLE)
_reporters: "dict[str, Reporter]" = {}
_resting: "dict[str, Name]" = {}  # spans that are only counted for now
_is_compiling: "Callable[[], bool]" = bool


def start() -> None:
    if os.path.isdir(_directory):
        watcher = ImportWatcher(("torch", "jax", "tensorflow"), _attach)
        sys.meta_path.insert(0, watcher)


def span(name: str) -> "Span | Name | None":
    try:
        # A span inside compiled code would break its graph, and measure nothing.
        if _is_compiling():
            return None
        return _resting.get(name) or _reporter().span(name)
    except Exception:
        return None


def _attach(name: str) -> None:
    global _is_compiling
    if name == "torch":
        _is_compiling = getattr(sys.modules.get("torch.compiler"), "is_dynamo_compiling", bool)
    _reporter().attach(name)


def _reporter() -> "Reporter":
    if not _reporters:
        from .reporter import Reporter

        # Of two threads that race here, both get the same one.
        _reporters.setdefault("", Reporter(_directory, _snapshot_directory, _resting))
    return _reporters[""]
