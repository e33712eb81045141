"""CLBlast's GEMM through ctypes: a rival for OpenCL. `make perf` installs it."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_float, c_size_t, c_void_p
from ctypes.util import find_library
from functools import cache
from pathlib import Path
from typing import Any

_PREFIX = Path(__file__).parents[1] / ".cache" / "clblast"
_ROW_MAJOR, _AS_IT_IS, _TRANSPOSED = 101, 111, 112


@cache
def path() -> str | None:
    fetched = next(_PREFIX.glob("lib/libclblast.*"), None)
    return str(fetched) if fetched else find_library("clblast")


def version() -> str:
    """The C API does not tell it, but the file's name does."""
    return Path(path() or "").resolve().name.partition(".so.")[2] or "unknown"


def gemm(
    queue: Any, a: Any, b: Any, c: Any, m: int, n: int, k: int, transposed: bool
) -> Callable[[], None]:
    """A function that enqueues C = A B in f32. `transposed`: B lies as N x K."""

    def matrix(buffer: Any, row: int) -> tuple[object, ...]:
        return c_void_p(buffer.int_ptr), c_size_t(0), c_size_t(row)

    sgemm = ctypes.CDLL(path()).CLBlastSgemm
    arguments = (
        *(_ROW_MAJOR, _AS_IT_IS, _TRANSPOSED if transposed else _AS_IT_IS),
        *map(c_size_t, (m, n, k)),
        *(c_float(1), *matrix(a, k), *matrix(b, k if transposed else n)),
        *(c_float(0), *matrix(c, n), byref(c_void_p(queue.int_ptr)), None),
    )

    def run(keep_alive: object = (queue, a, b, c)) -> None:
        if status := sgemm(*arguments):
            raise RuntimeError(f"CLBlast's GEMM failed with status {status}")

    return run
