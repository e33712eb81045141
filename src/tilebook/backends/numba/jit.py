"""Compile kernels to plain C functions, and keep them on disk."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from types import FunctionType
from typing import Any, TypeAlias, TypeVar, cast

import numba
from llvmlite.binding import ffi
from numba import types
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from tilebook import simd
from tilebook.backends.numba.disk import keep_on_disk
from tilebook.core import building
from tilebook.lowering import epilogue, nest
from tilebook.lowering.product import micro

# In compiled code, a pointer to int64. Kernels take their arguments in tables of these.
Words: TypeAlias = Any
WORDS = types.CPointer(types.int64)

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Numba's cache notices an edit to the kernel's own file, but not to what it calls.
_FILES = [
    *Path(__file__).parent.rglob("*.py"),
    *Path(nest.__file__).parent.glob("*.py"),
    *Path(simd.__file__).parent.rglob("*.py"),
    Path(epilogue.__file__),
    Path(micro.__file__),
]
_SOURCES = sha256(b"".join(path.read_bytes() for path in sorted(_FILES))).hexdigest()

# Tables hold only addresses, and of two threads' copies a cache keeps only one.
_ALIVE: list[Any] = []
# A program may use Numba too, and the collector may free LLVM's objects in any thread.
building.fork_waits_for(global_compiler_lock)
with suppress(AttributeError):  # that lock is private, and only a fork needs it
    building.fork_waits_for(ffi.lib._lock._lock)


def helper(function: _Function) -> _Function:
    """A function that kernels call; it is compiled with them."""
    return cast(
        _Function,
        numba.njit(
            error_model="numpy",
            forceinline=True,
            no_cpython_wrapper=True,
            no_cfunc_wrapper=True,
        )(function),
    )


@building.uninterrupted()
def compiled(function: Any, *arguments: Any, variant: Any = ()) -> Any:
    """`function` as a C function, with `.address`.

    What its closure holds must follow from `variant`, the plain data under which the
    code is found on disk.
    """
    # Each variant has a cache file of its own, for each CPU: two processes that add to
    # one index at once can leave it pointing at each other's code.
    target = numba.__version__, cpu_target.target_context.codegen().magic_tuple()
    digest = sha256(repr((_SOURCES, target, variant)).encode()).hexdigest()[:20]
    twin = FunctionType(
        function.__code__, function.__globals__, closure=function.__closure__
    )
    twin.__qualname__ = twin.__name__ = f"{function.__name__}_{digest}"
    code = CFunc(twin, (arguments, types.void), {}, {"error_model": "numpy"})
    keep_on_disk(code).compile()
    _ALIVE.append(code)
    return code
