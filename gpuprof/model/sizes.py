"""Sizes, as people type them and as gpuprof prints them."""

import re

from gpuprof.model.errors import UsageError

KIB = 2**10
MIB = 2**20
GIB = 2**30


def parse_size(text: str) -> int:
    """The bytes in `512MiB` or `2G`, which are binary, or in `2GB`, which is decimal."""
    match = re.fullmatch(
        r"(\d{1,18})(?:\.(\d{1,99}))?\s*(?:([kmgt])(i?b?)|b?)", text.strip().lower()
    )
    if match:
        whole, decimals, prefix, suffix = match.groups("")
        power = "kmgt".index(prefix) + 1 if prefix else 0
        unit: int = (1000 if suffix == "b" else 1024) ** power
        if size := int(whole + decimals) * unit // int(10 ** len(decimals)):
            return size
    raise UsageError(f"'{text}' is not a size above zero: write it like 512MiB, 2G or 2GB")


def size_text(size: float | None) -> str:
    if size is None:
        return "unknown"
    if abs(size) >= GIB:
        return f"{size / GIB:.1f} GiB"
    if abs(size) >= MIB or size == 0:
        return f"{size / MIB:.0f} MiB"
    return f"{size / KIB:.0f} KiB" if abs(size) >= KIB else f"{size:.0f} B"
