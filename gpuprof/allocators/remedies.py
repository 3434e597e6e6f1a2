"""What helps against each cause. Frameworks print the same advice whatever the cause."""

from collections.abc import Iterator

from gpuprof.allocators.figures import ABSURD_BYTES, Cause, Figures
from gpuprof.model.sizes import GIB, size_text

_LARGE_OUTSIDE = 2 * GIB
_NEARLY_ALL = 0.95
_RECORD = "Run the job under 'gpuprof run -- COMMAND', which records the card and the allocator."


def remedies(cause: Cause, figures: Figures) -> Iterator[str]:
    match cause:
        case "too_large":
            yield from _for_too_large(figures)
        case "limit":
            yield from _for_limit(figures)
        case "fragmentation":
            yield from _for_fragmentation(figures)
        case "other_process":
            yield from _for_other_process(figures)
        case "host_memory":
            yield "Ask for more RAM: Slurm's --mem, or the container's memory limit."
            yield "Use fewer data loader workers, and prefetch or cache less."
        case "unknown":
            yield from _for_unknown(figures)


def _for_too_large(figures: Figures) -> Iterator[str]:
    if (figures.requested_bytes or 0) >= ABSURD_BYTES:
        yield "Check the shape of that one tensor: a size has overflowed, or was never set."
        return
    if figures.scope == "pool" and figures.framework == "jax":
        yield "If the limit is JAX's default 75% of the card, set XLA_CLIENT_MEM_FRACTION=0.95."
    elif figures.scope == "pool":
        yield (
            "If the limit is below the card's size, raise memory_limit or "
            "per_process_gpu_memory_fraction, or free the card before the job starts."
        )
    if (figures.requested_bytes or 0) > (figures.capacity_bytes or 0):
        yield "Check the shape of that one tensor, and compute it in pieces."
    yield "Use a smaller batch or sequence, or lower precision."
    yield "Checkpoint activations, or shard the model over more GPUs."
    yield "Drop references to tensors that are no longer needed."
    if (figures.outside_bytes or 0) >= _LARGE_OUTSIDE:
        yield "Find what holds memory outside the allocator, such as NCCL or a second framework."


def _for_limit(figures: Figures) -> Iterator[str]:
    if figures.scope == "budget":
        yield "Lower max_model_len."
        yield "Raise gpu_memory_utilization, if the card has room."
    else:
        yield (
            "Raise or remove the cap: torch.cuda.set_per_process_memory_fraction, or "
            "per_process_memory_fraction in PYTORCH_ALLOC_CONF."
        )


def _for_fragmentation(figures: Figures) -> Iterator[str]:
    request = figures.requested_bytes or 0
    if (figures.allocated_bytes or 0) + request >= _NEARLY_ALL * (figures.capacity_bytes or 0):
        yield (
            "Tensors need nearly all the memory there is, so first use less: a smaller batch, "
            "lower precision, or fewer tensors kept from step to step."
        )
    if figures.asynchronous:
        pass  # the driver keeps that pool, and no setting changes how
    elif figures.framework == "tensorflow":
        yield "Set TF_GPU_ALLOCATOR=cuda_malloc_async."
    elif figures.framework == "jax":
        yield "Leave XLA_PYTHON_CLIENT_PREALLOCATE on: a pool that grows in parts fragments more."
        yield "Set XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async, which leaves the pool to the driver."
    else:
        if not figures.expandable_segments:
            yield (
                "Set PYTORCH_ALLOC_CONF=expandable_segments:True "
                "(PYTORCH_CUDA_ALLOC_CONF in older versions)."
            )
            if (figures.inactive_split_bytes or 0) >= request:
                yield "Where that is unsupported, try max_split_size_mb:128. It can cost speed."
        if (figures.private_free_bytes or 0) >= request:
            yield "Capture fewer CUDA graphs, or let them share one pool."
    yield "Keep tensor shapes the same from step to step, by padding or bucketing."


def _for_other_process(figures: Figures) -> Iterator[str]:
    if figures.others:
        largest = max(figures.others, key=lambda other: other.used_bytes or 0)
        yield f"Move, stop or cap PID {largest.pid}. 'gpuprof' shows whose it is, if it still runs."
    else:
        yield "Move, stop or cap the other processes. 'gpuprof' lists those that still run."
    yield "Or choose a free GPU with CUDA_VISIBLE_DEVICES."
    if figures.framework == "vllm" and figures.free_bytes and figures.capacity_bytes:
        percent = 100 * figures.free_bytes // figures.capacity_bytes
        if percent >= 10:
            yield (
                f"Or, if the model fits in {size_text(figures.free_bytes)}, lower "
                f"gpu_memory_utilization to {percent / 100:.2f}."
            )


def _for_unknown(figures: Figures) -> Iterator[str]:
    if figures.cut_short:
        yield "Give the whole message, or the job's log."
    elif figures.scope == "reach":
        yield "A snapshot does not show a cap on the process. Inspect the error's text, which does."
    elif figures.capacity_bytes is None and figures.framework in ("tensorflow", "jax"):
        yield (
            "Give the job's whole log: with TF_CPP_MIN_LOG_LEVEL=0 the allocator prints the "
            "request, its Limit and InUse."
        )
    yield _RECORD
