"""Watches Numba's compiler in the child process. Importing this module loads Numba."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba.core import event
from numba.core.caching import NullCache
from numba.core.dispatcher import Dispatcher
from numba.core.typing.templates import builtin_registry

from tilebook.testing._failure import is_readers_function

_compile = Dispatcher.compile
checked: list[Any] = []  # the functions that got bounds checks since `check_bounds`


class _Listener(event.Listener):  # type: ignore[misc]
    """Numba holds one lock for all compiling, and takes it again for each part."""

    def __init__(self, tell: Callable[[bool], None]) -> None:
        self._tell, self._depth = tell, 0

    def on_start(self, event: Any) -> None:
        self._depth += 1
        if self._depth == 1:
            self._tell(True)

    def on_end(self, event: Any) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._tell(False)


@cache  # once
def watch(tell: Callable[[bool], None]) -> None:
    """From now on, `tell` when compiling starts and ends, since that time is free."""
    event.register("numba:compiler_lock", _Listener(tell))


def check_bounds(on: bool) -> None:
    """Whether the reader's functions are compiled to raise IndexError at a stray index.

    NUMBA_BOUNDSCHECK would do that to the library's too, and leave them in its cache.
    """
    checked.clear()
    compile = _compile_checked if on else _compile
    Dispatcher.compile = compile  # type: ignore[method-assign, assignment]


def _compile_checked(function: Any, signature: Any) -> Any:
    if is_readers_function(function.py_func):
        function.targetoptions["boundscheck"] = True
        function.targetoptions.pop("parallel", None)  # threads lose exceptions
        function._cache = NullCache()
        checked.append(function)
    return _compile(function, signature)


def is_extended() -> bool:
    """Whether the reader has taught this process's Numba something, as `overload` and
    `register_jitable` do. No copy of a function takes that along."""
    templates = *builtin_registry.functions, *builtin_registry.attributes
    attached = (getattr(t, "_overload_func", None) for t in templates)
    targets = (target for target, _ in builtin_registry.globals)
    return any(map(is_readers_function, (*attached, *targets)))
