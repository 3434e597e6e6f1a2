"""These tests need an idle GPU 0 of 12 GiB or more. scripts/test-gpu runs or rehearses them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def nvidia_smi(query, all_gpus=False):
    which = () if all_gpus else ("--id=0",)
    command = ["nvidia-smi", *which, f"--query-{query}", "--format=csv,noheader,nounits"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [line.split(", ") for line in lines]


class Allocator:
    """A process that takes and frees real GPU memory on request."""

    def __init__(self, uuid):
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("allocate.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": uuid},
        )
        self.pid = self.process.pid

    def ask(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n"


@pytest.fixture(scope="session")
def smi():
    if (
        not shutil.which("nvidia-smi")
        or subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode
    ):
        pytest.skip("needs an NVIDIA GPU")
    return nvidia_smi


@pytest.fixture
def allocator(smi):
    allocator = Allocator(smi("gpu=uuid")[0][0])
    with allocator.process:
        yield allocator
