"""Compiles the stand-in."""

import importlib.metadata
import os
import subprocess
from pathlib import Path

FOR_PEERS = Path(__file__).with_name("nvml_for_peers.c")


def nvml_header():
    """From the nvidia-nvml-dev package, unless NVML_HEADER names another copy."""
    if "NVML_HEADER" in os.environ:
        return Path(os.environ["NVML_HEADER"])
    files = importlib.metadata.files("nvidia-nvml-dev")
    return next(Path(file.locate()) for file in files if file.name == "nvml.h")


def build_library(directory, without=(), extra_sources=()):
    """Returns the library. `without` takes "MEMORY_V2", "LISTS_V2" and "LISTS_V3"."""
    library = Path(directory, "libnvidia-ml.so.1")
    here = Path(__file__).parent
    left_out = (f"-DNO_{symbols}" for symbols in without)
    sources = (here / "nvml.c", *extra_sources)
    compile_library(library, nvml_header().parent, "-I", here, *left_out, *sources)
    return library


def compile_library(library, headers, *arguments):
    compiler = (os.environ.get("CC", "cc"), "-shared", "-fPIC", "-O1", "-Werror")
    subprocess.run([*compiler, "-isystem", headers, "-o", library, *arguments], check=True)
