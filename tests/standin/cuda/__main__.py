"""Runs a command on stand-in GPUs: python -m tests.standin.cuda [--gpus N] COMMAND..."""

import argparse
import importlib.metadata
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from tests.harness import MIB
from tests.standin import StandIn, build_library
from tests.standin.build import FOR_PEERS, compile_library
from tests.standin.cuda.books import Books

HERE = Path(__file__).resolve().parent
NAME = "Stand-in (not a real GPU)"


def build(directory):
    """Returns NVML's library, and what to preload."""
    files = {file.name: file.locate() for file in importlib.metadata.files("nvidia-cuda-runtime")}
    headers, real_runtime = files["cuda.h"].parent, files["libcudart.so.13"]
    driver, runtime, cublas = (directory / n for n in ("libcuda.so.1", "runtime.so", "cublas.so"))
    compile_library(driver, headers, *HERE.glob("driver*.c"), f"-Wl,-soname,{driver.name}")
    # XLA opens the runtime by name. The real one, loaded second, gives PyTorch all the rest.
    posing = f"-Wl,-soname,{real_runtime.name},--default-symver"
    compile_library(runtime, headers, *HERE.glob("runtime*.c"), posing)
    compile_library(cublas, headers, HERE / "cublas_idle.c")
    smi = shlex.join([sys.executable, str(HERE / "nvidia_smi.py")])
    (directory / "nvidia-smi").write_text(f'#!/bin/sh\nexec {smi} "$@"\n')
    (directory / "nvidia-smi").chmod(0o755)
    nvml = build_library(directory, extra_sources=[HERE / "nvml_for_pytorch.c", FOR_PEERS])
    return nvml, f"{runtime} {real_runtime} {cublas}"


def _first_on(variable, directory):
    return os.pathsep.join(filter(None, [str(directory), os.environ.get(variable)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, default=1)
    parser.add_argument("--mib", type=int, default=81559, help="the size of each")
    parser.add_argument("command", nargs=argparse.PARSER)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="cuda") as name:
        directory = Path(name)
        nvml, preloaded = build(directory)
        machine = StandIn(nvml, directory)
        for _ in range(arguments.gpus):
            machine.add_gpu(NAME, arguments.mib * MIB)
        with Books(str(directory / "socket"), machine.gpus) as books:
            threading.Thread(target=books.serve_forever, daemon=True).start()
            environment = {
                **os.environ,
                **machine.environment,
                "STANDIN_CUDA_SOCKET": books.server_address,
                "LD_PRELOAD": preloaded,
                "PATH": _first_on("PATH", directory),
                "PYTHONPATH": _first_on("PYTHONPATH", HERE),
                "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1",
            }
            signal.signal(signal.SIGINT, lambda *_: None)  # the command gets Ctrl-C too
            code = subprocess.call(arguments.command, env=environment)
    print(f"That ran on: {NAME}. No kernel ran, and no timing counts.", file=sys.stderr)
    return code if code >= 0 else 128 - code


sys.exit(main())
