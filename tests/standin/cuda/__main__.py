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
from tests.standin.build import compile_library
from tests.standin.cuda.books import Books

HERE = Path(__file__).resolve().parent
NAME = "Stand-in (not a real GPU)"


def build(directory):
    """Returns NVML's library, and the one to preload in front of the real CUDA runtime."""
    files = importlib.metadata.files("nvidia-cuda-runtime")
    headers = next(Path(file.locate()).parent for file in files if file.name == "cuda.h")
    driver, runtime = directory / "libcuda.so.1", directory / "runtime.so"
    compile_library(driver, headers, HERE / "driver.c", f"-Wl,-soname,{driver.name}")
    compile_library(runtime, headers, HERE / "runtime.c", HERE / "idle.c")
    smi = shlex.join([sys.executable, str(HERE / "nvidia_smi.py")])
    (directory / "nvidia-smi").write_text(f'#!/bin/sh\nexec {smi} "$@"\n')
    (directory / "nvidia-smi").chmod(0o755)
    return build_library(directory, extra_sources=[HERE / "nvml_for_pytorch.c"]), runtime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, default=1)
    parser.add_argument("--mib", type=int, default=81559, help="the size of each")
    parser.add_argument("command", nargs=argparse.PARSER)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="cuda") as name:
        directory = Path(name)
        nvml, runtime = build(directory)
        machine = StandIn(nvml, directory)
        for _ in range(arguments.gpus):
            machine.add_gpu(NAME, arguments.mib * MIB)
        with Books(str(directory / "socket"), machine.gpus) as books:
            threading.Thread(target=books.serve_forever, daemon=True).start()
            environment = os.environ | machine.environment
            environment["STANDIN_CUDA_SOCKET"] = books.server_address
            environment["LD_PRELOAD"] = str(runtime)
            environment["PATH"] = os.pathsep.join([name, *os.get_exec_path()])
            signal.signal(signal.SIGINT, lambda *_: None)  # the command gets Ctrl-C too
            code = subprocess.call(arguments.command, env=environment)
    print(f"That ran on: {NAME}. No kernel ran, and no timing counts.", file=sys.stderr)
    return code if code >= 0 else 128 - code


sys.exit(main())
