"""The shared library, its calls and its handles."""

import ctypes
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path

_FILE = "libdnnl.dylib" if sys.platform == "darwin" else "libdnnl.so"
_DEFAULT = Path(__file__).parents[2] / ".cache" / "onednn" / "lib" / _FILE
PATH = Path(os.environ.get("TILEBOOK_ONEDNN", _DEFAULT))

with suppress(OSError):  # the first use says what is wrong
    ctypes.CDLL(str(PATH))

AXES = "abcdefghijkl"
_CPU, _IN_ORDER, _UNIMPLEMENTED = 1, 1, 3  # constants of the C API


class Unimplemented(RuntimeError):
    """oneDNN refuses the problem. For a test that means no oracle, not a pass."""


def available() -> bool:
    """Whether oneDNN is installed. One that is there but will not load is an error."""
    return PATH.exists() and bool(library())


def version() -> str:
    """The version of the loaded library."""
    return ".".join(map(str, library().dnnl_version()[:3]))


def set_threads(count: int) -> None:
    """Call before making a primitive, which plans for the count that it sees."""
    library().omp_set_num_threads(count)


def isa() -> str:
    """The instruction set in use. `ONEDNN_MAX_CPU_ISA` caps it."""
    name = library().dnnl_cpu_isa2str(library().dnnl_get_effective_cpu_isa())
    return str(name.decode().removeprefix("cpu_isa_"))


@cache
def library() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(str(PATH))
    except OSError as error:
        raise RuntimeError(
            f"oneDNN does not load: {error}\n"
            "Install it with `make setup`, and import perf.onednn before NumPy."
        ) from error
    loaded.dnnl_version.restype = POINTER(c_int)
    loaded.dnnl_status2str.restype = loaded.dnnl_cpu_isa2str.restype = c_char_p
    loaded.dnnl_memory_desc_get_size.restype = c_size_t
    loaded.dnnl_primitive_desc_query_md.restype = c_void_p
    # The cache confuses descriptors that differ in axes of size 1, which would make
    # the chosen implementation depend on earlier calls.
    loaded.dnnl_set_primitive_cache_capacity(0)
    return loaded


def call(name: str, *args: object) -> None:
    if status := getattr(library(), f"dnnl_{name}")(*args):
        kind = Unimplemented if status == _UNIMPLEMENTED else RuntimeError
        raise kind(f"dnnl_{name}: {library().dnnl_status2str(status).decode()}")


class Handle:
    """Owns one oneDNN object, made by `dnnl_<create>(&handle, *args)`."""

    def __init__(self, kind: str, create: str, *args: object) -> None:
        self._as_parameter_ = self.pointer = c_void_p()
        self._destroy = getattr(library(), f"dnnl_{kind}_destroy")
        call(create, byref(self.pointer), *args)

    def __del__(self) -> None:
        if self.pointer:
            self._destroy(self.pointer)


@cache
def runtime() -> tuple[c_void_p, c_void_p]:
    """An engine and a stream. They are never freed, so they outlive their users."""
    engine, stream = c_void_p(), c_void_p()
    call("engine_create", byref(engine), _CPU, c_size_t(0))
    call("stream_create", byref(stream), engine, _IN_ORDER)
    return engine, stream


def dims(values: Iterable[int]) -> ctypes.Array[c_int64]:
    return (c_int64 * len(AXES))(*values)
