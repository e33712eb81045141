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
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError, NumbaWarning
from numba.core.registry import cpu_target

from tilebook import simd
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
# The collector may free LLVM's objects in any thread, and a program may use Numba too.
building.fork_waits_for(global_compiler_lock, ffi.lib._lock._lock)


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
def compiled(function: Any, *arguments: Any, variant: Any = (), **names: Any) -> Any:
    """`function` as a C function, with `.address`.

    `names` stand in for globals of the function. They must follow from `variant`,
    the plain data under which the code is found on disk. (A closure would not do:
    Numba keys on what it holds, and an intrinsic differs in every process.)
    """
    # Each variant has a cache file of its own, for each CPU: two processes that add to
    # one index at once can leave it pointing at each other's code.
    target = numba.__version__, cpu_target.target_context.codegen().magic_tuple()
    digest = sha256(repr((_SOURCES, target, variant)).encode()).hexdigest()[:20]
    twin = FunctionType(function.__code__, function.__globals__ | names)
    twin.__qualname__ = twin.__name__ = f"{function.__name__}_{digest}"
    _ALIVE.append(code := _through_cache(twin, types.void(*arguments)))
    return code


def _through_cache(function: Any, signature: Any) -> Any:
    """No state of the disk may stop a kernel: a cache only saves time."""
    cached = numba.cfunc(signature, cache=True, error_model="numpy")
    try:
        return cached(function)
    except (NumbaError, NumbaWarning):
        raise
    except Exception:  # unpickling a damaged file can raise anything
        with suppress(OSError, RuntimeError):  # the disk is full, or all is read-only
            FunctionCache(function).flush()
            return cached(function)
    return numba.cfunc(signature, error_model="numpy")(function)
