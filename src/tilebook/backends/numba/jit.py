"""Compile kernels to plain C functions, and keep them on disk."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from types import FunctionType
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba import types

from tilebook.lowering import epilogue
from tilebook.lowering.product import micro

# In compiled code, a pointer to int64. Kernels take their arguments in tables of these.
Words: TypeAlias = Any
WORDS = types.CPointer(types.int64)

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Numba's cache notices an edit to the kernel's own file, but not to what it calls.
_FILES = [
    *Path(__file__).parent.rglob("*.py"),
    *Path(epilogue.__file__).parent.glob("*.py"),
    Path(micro.__file__),
]
_SOURCES = sha256(b"".join(path.read_bytes() for path in sorted(_FILES))).hexdigest()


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


def compiled(function: Any, *arguments: Any, variant: Any = (), **names: Any) -> Any:
    """`function` as a C function, with `.address`. Keep the result while it is in use.

    `names` stand in for globals of the function. They must follow from `variant`,
    the plain data under which the code is found on disk. (A closure would not do:
    Numba keys on what it holds, and an intrinsic differs in every process.)
    """
    # Each variant has a cache file of its own: two processes that add to one index at
    # once can leave it pointing at each other's code.
    digest = sha256(repr((_SOURCES, variant)).encode()).hexdigest()[:20]
    twin = FunctionType(function.__code__, function.__globals__ | names)
    twin.__qualname__ = twin.__name__ = f"{function.__name__}_{digest}"
    signature = types.void(*arguments)
    try:
        return numba.cfunc(signature, cache=True, error_model="numpy")(twin)
    except RuntimeError:  # no folder for the cache can be written to
        return numba.cfunc(signature, error_model="numpy")(twin)
