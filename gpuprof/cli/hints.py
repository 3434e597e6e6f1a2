"""Commands that a result tells the user to type next."""

import shlex
from pathlib import Path

from gpuprof.model.text import valid_text


def why_command_for(*directories: Path) -> str:
    return valid_text(shlex.join(["gpuprof", "why", *map(str, directories)]))
