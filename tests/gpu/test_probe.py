"""The probe against each framework's own figures. One run of each serves all its tests."""

import importlib.util
import json
import os

import pytest

from gpuprof.allocators.dumps import holders_of
from gpuprof.model.probed_wire import oom_to_proto
from tests.harness import GIB, MIB, ROOT, run
from tests.probe.programs import QUIET_ERRORS, Probed

pytestmark = pytest.mark.gpu

PYTORCH = """
import json, sys, time, gpuprof, torch
def take(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")
said = {"started_early": torch.cuda.is_initialized()}
with gpuprof.span("load"):
    weights = torch.empty(GIB, dtype=torch.uint8, device="cuda")
with gpuprof.span("forward"):
    kept = take(256 * MIB)
    take(2 * GIB)
with gpuprof.span("lesser"):
    del kept
leaked = [torch.empty(512 * MIB, dtype=torch.uint8, device="cuda") for _ in range(3)]
said["capacity"] = torch.cuda.mem_get_info()[1]
for fraction, size in ((1.0, 500 * GIB), (5 * GIB / said["capacity"], 4 * GIB)):
    torch.cuda.set_per_process_memory_fraction(fraction)
    try:
        take(size)
    except torch.OutOfMemoryError as error:
        said.setdefault("errors", []).append(str(error)[:400])
take(64 * MIB)
time.sleep(2.5)
said["imported_compiler"] = "torch._inductor" in sys.modules
stats = torch.cuda.memory_stats()
said["figures"] = {
    "allocated_bytes": stats["allocated_bytes.all.current"],
    "reserved_bytes": stats["reserved_bytes.all.current"],
    "peak_allocated_bytes": stats["allocated_bytes.all.peak"],
    "peak_reserved_bytes": stats["reserved_bytes.all.peak"],
    "inactive_split_bytes": stats["inactive_split_bytes.all.current"],
    "allocations": stats["allocation.all.allocated"],
    "retries": stats["num_alloc_retries"],
    "failures": stats["num_ooms"],
}
print(json.dumps(said))
"""

SECOND_GPU = """
import json, time, torch
torch.cuda.set_device(1)
weights = torch.empty(GIB, dtype=torch.uint8, device="cuda")
try:
    torch.empty(500 * GIB, dtype=torch.uint8, device="cuda")
except torch.OutOfMemoryError:
    time.sleep(1.5)
print(json.dumps({"contexts": [torch._C._cuda_hasPrimaryContext(n) for n in (0, 1)]}))
"""

JAX = """
import json, time, gpuprof, jax, numpy
zeros = numpy.zeros(GIB // 4, "float32")
time.sleep(0.3)
said = {"started_early": jax._src.xla_bridge.backends_are_initialized()}
with gpuprof.span("load"):
    weights = jax.device_put(zeros).block_until_ready()
time.sleep(1.5)
said["stats"] = jax.devices()[0].memory_stats()
print(json.dumps(said), flush=True)
more = [jax.device_put(zeros).block_until_ready() for _ in range(300)]
"""


def run_once(smi, module, program, directory, **variables):
    if importlib.util.find_spec(module) is None:
        pytest.skip(f"needs {module}")
    uuid = smi("gpu=uuid")[0][0]
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    variables = {"CUDA_VISIBLE_DEVICES": uuid, "PYTHONPATH": paths} | variables
    result = Probed(directory, program, "--stacks", env=variables, timeout=120)
    assert result.stdout.startswith("{"), result
    result.uuid, result.said = uuid, json.loads(result.stdout.splitlines()[0])
    events = [e for s in result.snapshots for e in s.events if e.oom is None]
    failures = [(e.uuid, e.oom[:-1], len(e.oom.layout)) for e in result.events("oom")]
    print(result.said, result.allocators(), events, failures, result.stderr[-1500:], sep="\n")
    return result


@pytest.fixture(scope="module")
def pytorch(smi, tmp_path_factory):
    return run_once(smi, "torch", PYTORCH, tmp_path_factory.mktemp("pytorch"))


@pytest.fixture(scope="module")
def jax(smi, tmp_path_factory):
    """With a small pool, so that it fills quickly."""
    older = "XLA_PYTHON_CLIENT_MEM_FRACTION"  # setting both is an error
    fraction = 6 * GIB / MIB / int(smi("gpu=memory.total")[0][0])
    share = {older if older in os.environ else "XLA_CLIENT_MEM_FRACTION": f"{fraction:.3f}"}
    return run_once(smi, "jax", QUIET_ERRORS + JAX, tmp_path_factory.mktemp("jax"), **share)


@pytest.mark.parametrize("framework", ["pytorch", "jax"])
def test_the_probe_starts_nothing_and_has_no_trouble(framework, request):
    result = request.getfixturevalue(framework)
    assert not result.said["started_early"]
    for trouble in ("the probe could not", "left out", "no probe reported"):
        assert trouble not in result.stderr


def test_stacks_do_not_import_pytorchs_compiler(pytorch):
    assert not pytorch.said["imported_compiler"]


def test_pytorchs_figures_are_its_own(pytorch):
    (((uuid, _), allocator),) = pytorch.allocators().items()
    assert uuid == pytorch.uuid
    assert {key: getattr(allocator, key) for key in pytorch.said["figures"]} == pytorch.said[
        "figures"
    ]


def test_the_drivers_figure_holds_pytorchs_pool_and_a_context(pytorch):
    processes = [p for s in pytorch.snapshots for d in s.devices for p in d.processes]
    joined = [p for p in processes if p.allocator and p.used_bytes]
    assert joined, f"the driver never listed the probed PID: {set(processes)}"
    outside = [process.used_bytes - process.allocator.reserved_bytes for process in joined]
    assert any(100 * MIB < size < 2 * GIB for size in outside), outside
    assert "outside the allocator" in pytorch.stderr


def test_pytorchs_failures_have_their_request_cap_and_dump(pytorch):
    too_large, capped = (event.oom for event in pytorch.events("oom"))

    assert (too_large.requested_bytes, too_large.cap_bytes) == (500 * GIB, None)
    assert too_large.capacity_bytes == pytorch.said["capacity"]
    assert 0 < too_large.device_free_bytes < too_large.capacity_bytes
    assert capped.requested_bytes == 4 * GIB
    assert capped.cap_bytes == pytest.approx(5 * GIB, abs=MIB)
    for oom in (too_large, capped):
        chunks = oom_to_proto(oom).chunk
        assert sum(c.size for c in chunks if c.in_use) == oom.allocated_bytes == 2560 * MIB
        assert sum(c.size for c in chunks) == oom.reserved_bytes


def test_pytorchs_spans(pytorch):
    assert {name: span[4:] for name, span in pytorch.spans().items()} == {
        "load": (0, GIB, GIB, False),
        "forward": (GIB, 3328 * MIB, 1280 * MIB, False),
        "lesser": (1280 * MIB, 1280 * MIB, GIB, True),
    }


def test_stacks_name_pytorchs_holders_and_keep_its_snapshot(pytorch):
    (allocator,) = pytorch.allocators().values()
    at_failure = holders_of(oom_to_proto(pytorch.events("oom")[0].oom))
    expected = [(pytorch.line("leaked"), 1536 * MIB), (pytorch.line("weights"), GIB)]
    for holders in (allocator.source_lines, at_failure):
        assert [(name.partition("(")[0], size) for name, size in holders] == expected

    (saved,) = pytorch.recording.glob("*.pickle")
    inspected = run("inspect", saved, "--json")
    assert inspected.returncode == 0, inspected.stderr
    assert json.loads(inspected.stdout)["requested_bytes"] == 4 * GIB


def test_the_second_of_reordered_gpus_is_told_and_the_first_gets_no_context(smi, tmp_path):
    uuids = [uuid for (uuid,) in smi("gpu=uuid", all_gpus=True)]
    if len(uuids) < 2:
        pytest.skip("needs two GPUs")
    order = {"CUDA_VISIBLE_DEVICES": f"{uuids[1]},{uuids[0]}"}

    result = run_once(smi, "torch", SECOND_GPU, tmp_path, **order)

    assert result.said["contexts"] == [False, True]
    assert [(uuid, found.allocated_bytes) for (uuid, _), found in result.allocators().items()] == [
        (uuids[0], GIB)
    ]
    assert [event.uuid for event in result.events("oom")] == [uuids[0]]


def test_jaxs_figures_are_its_own(jax):
    stats = jax.said["stats"]
    seen = [
        (
            device.uuid,
            p.allocator.allocated_bytes,
            p.allocator.reserved_bytes,
            p.allocator.limit_bytes,
        )
        for snapshot in jax.snapshots
        for device in snapshot.devices
        for p in device.processes
        if p.allocator
    ]
    pool = stats.get("pool_bytes") or None
    assert (jax.uuid, stats["bytes_in_use"], pool, stats["bytes_limit"]) in seen, set(seen)
    assert jax.spans()["load"].after_bytes == pytest.approx(GIB, abs=2 * MIB)


def test_jaxs_failure_has_its_request_dump_and_lines(jax):
    assert "uncaught" in jax.stdout, jax
    event = jax.events("oom")[-1]
    assert (event.uuid, event.oom.requested_bytes) == (jax.uuid, GIB)
    held = sum(chunk.size for chunk in oom_to_proto(event.oom).chunk if chunk.in_use)
    assert held > GIB
    assert held == pytest.approx(event.oom.allocated_bytes, abs=8 * MIB)
    (allocator,) = jax.allocators().values()
    assert any(line.name.startswith(jax.line("weights")) for line in allocator.source_lines)
