"""A small chart of stacked sizes over time, in characters."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from rich.text import Text

from gpuprof.model.sizes import size_text

LABEL_WIDTH = 9


class Ink(NamedTuple):
    """Layers differ in their character too, since a log file has no colour."""

    block: str
    ascii: str
    style: str

    def text(self, ascii_only: bool) -> Text:
        return Text(self.ascii if ascii_only else self.block, self.style)


_UNSEEN = Ink("?", "?", "dim")


def stacked_chart(
    columns: Sequence[Sequence[int] | None],
    inks: Sequence[Ink],
    top: int,
    height: int,
    *,
    ascii_only: bool,
) -> Iterator[Text]:
    """Each column has a size for each ink, lowest first. None was not observed."""
    stacks = [_stack(column, inks, top, height) for column in columns]
    tick, wall = "+|" if ascii_only else "┤│"
    for row in reversed(range(height)):
        label = {height - 1: size_text(top), 0: "0"}.get(row, "")
        line = Text.assemble((f"{label:>{LABEL_WIDTH}} {tick if label else wall}", "dim"))
        for stack in stacks:
            line.append(stack[row].text(ascii_only) if row < len(stack) else " ")
        yield line


def _stack(column: Sequence[int] | None, inks: Sequence[Ink], top: int, height: int) -> list[Ink]:
    if column is None:
        return [_UNSEEN]
    stack: list[Ink] = []
    for ink, level in zip(inks, accumulate(column), strict=True):
        stack += [ink] * (min(height, round(height * level / top)) - len(stack))
    if not stack and (most := max(column)):  # a little must not look like nothing
        stack.append(inks[column.index(most)])
    return stack
