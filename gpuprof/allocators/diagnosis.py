"""Why an allocation failed. One rule serves every framework: figures in, a diagnosis out."""

from collections.abc import Iterator
from dataclasses import dataclass

from gpuprof.allocators.figures import ABSURD_BYTES, Cause, Figures
from gpuprof.allocators.remedies import remedies
from gpuprof.model.sizes import GIB, size_text

_WORTH_MENTIONING = GIB
# A card's capacity here leaves out what the driver reserves.
_ROOM_WORDS = {
    "card": "the card offers",
    "pool": "the pool's limit is",
    "reach": "it could have",
}


@dataclass(frozen=True)
class Diagnosis:
    cause: Cause
    summary: str
    evidence: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()
    """Only what would help, the best first."""


def diagnose(figures: Figures) -> Diagnosis:
    cause, summary = _judge(figures)
    evidence = () if figures.cut_short else tuple(_evidence(cause, figures))
    return Diagnosis(cause, summary, evidence, tuple(remedies(cause, figures)))


def _judge(figures: Figures) -> tuple[Cause, str]:
    """The first test that matches wins."""
    if figures.scope == "host":
        return "host_memory", "The host ran out of RAM. GPU memory was not the cause."
    if figures.scope == "budget":
        return "limit", "vLLM's share of the card leaves too little for its KV cache."
    request, capacity = figures.requested_bytes, figures.capacity_bytes
    if figures.cut_short:
        return "unknown", "The message is cut off before the figures that would show the cause."
    if request is None:
        return "unknown", "An allocation failed, but its size is not recorded."
    if request >= ABSURD_BYTES:
        return "too_large", "One request was for an exabyte or more, which no card has."
    asked = size_text(request)
    if capacity is None:
        return "unknown", f"A request for {asked} failed, but the capacity is not recorded."

    allocated, cached = figures.allocated_bytes or 0, figures.cached_bytes or 0
    free = figures.free_bytes or 0
    if allocated + request > capacity:
        needed, room = size_text(allocated + request), size_text(capacity)
        excess = f": {size_text(allocated + request - capacity)} too little" * (needed == room)
        limit = _ROOM_WORDS[figures.scope]
        return "too_large", f"The job needed {needed} for tensors, and {limit} {room}{excess}."
    if figures.scope == "pool":
        return "fragmentation", (
            f"The pool had room for {size_text(capacity - allocated)}, "
            f"but no free piece of {asked}."
        )
    cap = figures.cap_bytes
    if cap is not None and allocated + cached + request > cap and request <= free + cached:
        return "limit", f"The job reached its own cap of {size_text(cap)}. The card had room."
    if request <= free:
        return "unknown", (
            f"The figures do not explain the failure: {size_text(free)} was free, "
            f"and the request was for {asked}."
        )
    if request <= free + cached:
        return "fragmentation", (
            f"{size_text(free + cached)} was unused, but in pieces that could not serve a "
            f"request for {asked}."
        )
    if request <= free + cached + (figures.others_bytes or 0):
        return "other_process", (
            f"Other processes held {_others_text(figures)}. "
            f"Without them the request for {asked} would have fitted."
        )
    return "too_large", (
        f"With its context and libraries, the job needed more than the card's "
        f"{size_text(capacity)}."
    )


def _evidence(cause: Cause, figures: Figures) -> Iterator[str]:
    request, capacity = figures.requested_bytes, figures.capacity_bytes
    if request is None or capacity is None:
        return
    asked = size_text(request)
    if figures.scope == "budget":
        yield f"The longest request needs {asked} of KV cache, and {size_text(capacity)} is left."
        return
    if figures.allocated_bytes is not None:
        yield f"Tensors held {size_text(figures.allocated_bytes)} when {asked} more was refused."
    elif figures.free_bytes is not None:
        yield f"It asked for {asked} when {size_text(figures.free_bytes)} was free."
    if cause == "fragmentation":
        yield from _scattering(figures, request, capacity)
    if cause == "too_large":
        yield from _excess(figures, request, capacity)
    if cause in ("other_process", "too_large"):
        for pid, used in sorted(figures.others, key=lambda other: -(other.used_bytes or 0))[:3]:
            yield f"PID {pid} held {'an unknown amount' if used is None else size_text(used)}."


def _scattering(figures: Figures, request: int, capacity: int) -> Iterator[str]:
    if figures.cached_bytes:
        yield f"The allocator had {size_text(figures.cached_bytes)} cached but free."
    if (largest := figures.largest_free_bytes) is not None:
        serves = ", but a block serves only its own stream and pool" if largest >= request else ""
        yield f"Its largest free block was {size_text(largest)}{serves}."
    if figures.private_free_bytes:
        yield f"{size_text(figures.private_free_bytes)} lay idle in private pools (CUDA graphs)."
    pool = figures.reserved_bytes
    if figures.scope == "pool" and pool is not None and capacity - pool >= request:
        yield (
            f"The pool of {size_text(pool)} was still allowed to grow, so the driver refused it: "
            "another process may hold the rest of the card."
        )


def _excess(figures: Figures, request: int, capacity: int) -> Iterator[str]:
    if request > capacity:
        yield "That one request is larger than all the memory there was."
    if (outside := figures.outside_bytes or 0) >= _WORTH_MENTIONING:
        yield f"The process held {size_text(outside)} outside its allocator."
    if (figures.others_bytes or 0) >= _WORTH_MENTIONING:
        yield f"Others held {_others_text(figures)}, but it would not have fitted without them."
    if figures.scope == "reach":
        yield "Other processes are not recorded here. What they held is missing from the capacity."
    if figures.scope == "pool":
        yield "The pool's limit may be only a share of the card."


def _others_text(figures: Figures) -> str:
    return ("at least " if figures.own_bytes is None else "") + size_text(figures.others_bytes)
