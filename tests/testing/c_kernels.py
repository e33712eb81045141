"""Builds `kernels.c`, whose faults are switched on by name."""

import ctypes
import re
import shutil
import subprocess
from ctypes import c_float, c_int, c_uint64
from pathlib import Path

import numpy as np
import pytest

SOURCE = Path(__file__).with_name("kernels.c")
FAULTS = re.findall(r"\b[A-Z_]{2,}\b", SOURCE.read_text().split("enum")[1])


def faults(names):
    return sum(1 << FAULTS.index(name) for name in names.split())


def build(folder):
    if (compiler := shutil.which("cc")) is None:
        pytest.skip("there is no C compiler")
    path = folder / "kernels.so"
    command = [compiler, "-O2", "-shared", "-fPIC", SOURCE, "-o", path, "-lm"]
    subprocess.run(command, check=True)
    library = ctypes.CDLL(str(path))
    array = np.ctypeslib.ndpointer(flags="C")
    matrix, sizes = [array, c_int], [c_uint64, c_int, c_int, c_int]
    library.gemm.argtypes = [
        *sizes,
        c_int,
        c_int,
        c_float,
        *matrix * 2,
        c_float,
        *matrix,
    ]
    library.w4a8.argtypes = [*sizes, *[array] * 6]
    library.requantizing.argtypes = [*sizes, *matrix, array, array, c_float, c_int]
    library.quantize_s4.argtypes = [*sizes[:3], *[array] * 3]
    return library
