"""Calls a kernel with buffers and numbers, here or in a child process."""

import ctypes
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from tilebook.testing._failure import raised
from tilebook.testing._isolation import Isolated
from tilebook.testing.calls.buffers import Buffer, Placed
from tilebook.testing.calls.outcome import Breach, Outcome

# Turns what a kernel returns into arrays of our own: it may reuse its buffers.
Collect = Callable[[Any], Any]
_C_FUNCTION: Any = ctypes._CFuncPtr  # type: ignore[attr-defined]


class Caller:
    """Use it in a `with` statement. Without `collect`, what `fn` returns is dropped."""

    def __init__(
        self,
        fn: Callable[..., Any],
        collect: Collect | None,
        isolate: bool,
        timeout: float,
    ) -> None:
        self._fn, self._collect, self._timeout = fn, collect, timeout
        self._child = Isolated(fn) if isolate else None
        self._exit = ExitStack()

    def __enter__(self) -> Self:
        if self._child is not None:
            self._exit.enter_context(self._child)
        return self

    def __exit__(self, *error: object) -> None:
        self._exit.close()

    def __call__(self, arguments: Mapping[str, Any]) -> Outcome:
        task = arguments, self._collect, os.getpid()
        if self._child is None:
            try:
                return _perform(self._fn, *task)
            except Exception as error:
                return Outcome(breach=Breach("exception", str(raised(error, ()))))
        reply = self._child.run(_perform, *task, seconds=self._timeout)
        if reply.failure:
            return Outcome(breach=Breach(reply.failure.kind, str(reply.failure)))
        outcome: Outcome = reply.value
        return outcome

    @property
    def is_isolated(self) -> bool:
        return self._child is not None and self._child.why_not is None

    @property
    def caveat(self) -> str | None:
        """What went unchecked, if a child was asked for and could not be used."""
        if self._child is None or self._child.why_not is None:
            return None
        return (
            f"It ran in this process, since {self._child.why_not}. So a stray read "
            "that changes no result went unseen."
        )


def check_c_function(fn: Any, names: Sequence[str], writes: bool, result: str) -> None:
    """Refuse a call of a bare C function that would pass it the wrong arguments."""
    if not isinstance(fn, _C_FUNCTION):
        return
    if not writes:
        raise ValueError(
            "fn is a C function, which returns no array, but arguments lacks "
            f"{result}. Pass a string that names all its arguments, in order."
        )
    if fn.argtypes is not None and len(fn.argtypes) != len(names):
        raise ValueError(
            f"fn has {len(fn.argtypes)} argtypes, but arguments has {len(names)} "
            f"names: {' '.join(names)}. Name each one, or wrap fn in a lambda."
        )


def _perform(
    fn: Callable[..., Any],
    arguments: Mapping[str, Any],
    collect: Collect | None,
    callers_pid: int,
) -> Outcome:
    may_crash = os.getpid() != callers_pid
    placed = {
        name: Placed(name, value, may_crash)
        for name, value in arguments.items()
        if isinstance(value, Buffer)
    }
    values = [placed[k].array if k in placed else x for k, x in arguments.items()]
    if isinstance(fn, _C_FUNCTION):
        kinds = fn.argtypes or [None] * len(values)
        values = [_for_c(x, kind) for x, kind in zip(values, kinds, strict=True)]
    with np.errstate(all="ignore"):
        result = fn(*values)
        returned = collect(result) if collect and result is not None else None
    written = {name: x.contents() for name, x in placed.items() if x.buffer.is_result}
    breaches = (x.breach() for x in placed.values())
    return Outcome(returned, written, next(filter(None, breaches), None))


def _for_c(value: Any, kind: Any) -> Any:
    """`kind` is the argument's entry in `argtypes`, if there is one."""
    if isinstance(value, np.ndarray):
        is_ndpointer = hasattr(kind, "_dtype_")
        return value if is_ndpointer else value.ctypes.data_as(kind or ctypes.c_void_p)
    if kind is not None:
        return value
    # A whole register serves int, long and size_t alike.
    return (
        ctypes.c_float(value) if isinstance(value, float) else ctypes.c_ssize_t(value)
    )
