"""Watches Numba's compiler in the child process. Importing this module loads Numba."""

import inspect
from collections.abc import Callable
from typing import Any

from numba.core.caching import NullCache
from numba.core.dispatcher import Dispatcher
from numba.core.typing.templates import builtin_registry

from tilebook.testing._failure import is_readers

_compile = Dispatcher.compile
checked: list[Any] = []  # the functions that got bounds checks since `watch`


def watch(tell: Callable[[bool], None], boundscheck: bool) -> None:
    """From now on, `tell` when compiling starts and ends, since that time is free.

    With `boundscheck`, the reader's functions raise IndexError at a stray index.
    NUMBA_BOUNDSCHECK would do that to the library's too, and leave them in its cache.
    """
    depth = 0
    checked.clear()

    def compile(function: Any, signature: Any) -> Any:
        nonlocal depth
        if boundscheck and is_readers(function.py_func.__code__.co_filename):
            function.targetoptions["boundscheck"] = True
            function.targetoptions.pop("parallel", None)  # threads lose exceptions
            function._cache = NullCache()
            checked.append(function)
        depth += 1
        try:
            if depth == 1:
                tell(True)
            return _compile(function, signature)
        finally:
            depth -= 1
            if depth == 0:
                tell(False)

    Dispatcher.compile = compile  # type: ignore[method-assign, assignment]


def is_extended() -> bool:
    """Whether the reader has taught this process's Numba something, as `overload` and
    `register_jitable` do. No copy of a function takes that along."""
    templates = *builtin_registry.functions, *builtin_registry.attributes
    attached = (getattr(t, "_overload_func", None) for t in templates)
    targets = (target for target, _ in builtin_registry.globals)
    return any(
        inspect.isfunction(fn) and is_readers(fn.__code__.co_filename)
        for fn in (*attached, *targets)
    )
