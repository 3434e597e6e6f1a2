"""How a program words its message, as a pattern over text that has no white space."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Literal, NamedTuple

from gpuprof.allocators.logs.message import OomMessage

NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,9})?"
SIZE = rf"(?<!\d)(?<!\d[.,])({NUMBER}(?:[KMGTPE]iB|bytes|B))"
_LONGEST_MESSAGE = 6000
NO_FIGURE = 2**63  # 2**64 bytes is printed where there is no cap, or NVML gave no answer

# A BFC allocator tells one failure in parts, which may be megabytes apart.
Part = Literal["whole", "bfc_request", "bfc_pool", "bfc_stats", "bfc_error"]
_Read = Callable[[re.Match[str]], OomMessage | None]


class Wording(NamedTuple):
    patterns: tuple[re.Pattern[str], ...]
    part: Part
    read: _Read


def wording(*patterns: str, part: Part = "whole") -> Callable[[_Read], Wording]:
    """Open each pattern with plain text, which makes the search for it quick."""
    return lambda read: Wording(tuple(map(re.compile, patterns)), part, read)


def text_after(match: re.Match[str], next_message: str | None = None) -> str:
    text = match.string[match.end() : match.end() + _LONGEST_MESSAGE]
    return text.partition(next_message)[0] if next_message else text


def text_before(match: re.Match[str], length: int = _LONGEST_MESSAGE) -> str:
    return match.string[max(0, match.start() - length) : match.start()]


def size_in(pattern: str, text: str) -> int | None:
    return to_bytes(found[1]) if (found := re.search(pattern, text)) else None


def integer_in(pattern: str, text: str) -> int | None:
    return int(found[1]) if (found := re.search(pattern, text)) else None


def to_bytes(size: str) -> int | None:
    unit = size.lstrip("0123456789.")
    value = round(Decimal(size.removesuffix(unit)) * 1024 ** ("KMGTPE".find(unit[:1] or "B") + 1))
    return int(value) if value < NO_FIGURE else None
