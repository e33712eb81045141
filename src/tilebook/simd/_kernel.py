"""The decorator: Numba's, with the options that vector code needs."""

from collections.abc import Callable
from functools import partial
from inspect import isfunction
from typing import Any

from numba.core.registry import CPUDispatcher

from tilebook.simd._python import as_python
from tilebook.simd._slips import SLIPS, is_slip

_OPTIONS = {
    "nopython": True,
    "error_model": "numpy",  # a test for division by zero would be a branch
    "forceinline": True,  # a call would take vectors and tiles out of their registers
    "nogil": True,
}


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """A Numba function that can also run checked."""

    def checked(self, *arguments: Any, **keywords: Any) -> Any:
        return as_python(self)(*arguments, **keywords)

    def _compile_for_args(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return super()._compile_for_args(*arguments, **keywords)
        except SLIPS as error:
            if is_slip(error):
                error.__traceback__ = None  # the compiler's frames would bury it
            raise


def kernel(
    function: Callable[..., Any] | None = None, *, parallel: bool = False
) -> Any:
    """Compile a function when it is first called, as ``numba.njit`` does.

    The result also has ``.checked(...)``, which runs the same source as plain Python.
    There an access outside an axis raises IndexError, and `print` and `pdb` work.

    Args:
        function: It may use vectors, and call other kernels.
        parallel: Share the turns of each ``numba.prange`` loop among threads.

    >>> import numpy as np
    >>> from tilebook import simd
    >>> @simd.kernel
    ... def first_four(x):
    ...     return simd.load(x, 0, 4).sum()
    >>> first_four(np.ones(9, "f4"))
    4.0
    >>> try:
    ...     first_four.checked(np.ones(3, "f4"))
    ... except IndexError as error:
    ...     print(str(error).split(",")[0])
    simd.load touches elements 0 to 3 of the last axis
    """
    if function is None:
        return partial(kernel, parallel=parallel)
    if not isfunction(function):
        raise TypeError(
            f"simd.kernel takes a plain function, but got {function!r}. "
            "Put @simd.kernel above the def, in place of @numba.njit."
        )
    return Kernel(function, {}, _OPTIONS | {"parallel": parallel})
