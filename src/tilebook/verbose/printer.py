"""Wrap a kernel, so that each call is timed and printed."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from importlib.metadata import version
from types import ModuleType
from typing import Any

from tilebook.backends import Bindable, Bound, Kernel
from tilebook.core.threads import get_num_threads
from tilebook.problems import Problem
from tilebook.verbose.lines import TEMPLATE, line_of


class Printer:
    """Prints the lines of one problem on one back end."""

    def __init__(self, problem: Problem, backend: ModuleType) -> None:
        on_host = backend.DEVICE == "cpu"
        line = line_of(problem)
        self._fields = lru_cache(1)(partial(line.fields, "cpu" if on_host else "gpu"))
        self._primitive = line.primitive
        self._unknown = (0.0,) * problem.parameters
        # A device works through its queue in order, so reading a byte waits for it all.
        self._wait = (lambda: None) if on_host else backend.allocate(1).to_host
        _print_header()

    def choice(self, impl: str, declined: Sequence[tuple[str, str]], ms: float) -> None:
        for name, reason in declined:
            fields = f"{self._primitive},{self._fields(name, self._unknown)}"
            _print_event("create:dispatch", f"{fields},{reason},tilebook")
        _print_event("create:cache_miss", f"{self._fields(impl, self._unknown)},{ms:g}")

    def around(self, kernel: Kernel, impl: str) -> Kernel:
        if not isinstance(kernel, Bindable):
            return _Logged(kernel, partial(self._run, impl))
        return replace(
            kernel,
            bind=lambda buffers: partial(self._run, impl, kernel.bind(buffers)),
            for_any_keys=None,  # it would pass the log by
        )

    def _run(self, impl: str, run: Bound, parameters: Sequence[float]) -> None:
        self._wait()
        began, start = time.time(), time.perf_counter()
        run(parameters)
        self._wait()
        ms = 1e3 * (time.perf_counter() - start)
        _print_event("exec", f"{self._fields(impl, tuple(parameters))},{ms:g}", began)


class _Logged:
    """A kernel that is not Bindable, with all that a plan shows of it."""

    def __init__(self, kernel: Kernel, run: Callable[[Bound, Any], None]) -> None:
        self._kernel, self._run = kernel, run

    def __call__(self, buffers: Sequence[Any], parameters: Sequence[float]) -> None:
        self._run(partial(self._kernel, buffers), parameters)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._kernel, name)


@cache
def _has_timestamps() -> bool:
    """By oneDNN's variable, since the two may write to one log."""
    return os.environ.get("ONEDNN_VERBOSE_TIMESTAMP") == "1"


@cache
def _print_header() -> None:
    _print(f"info,tilebook v{version('tilebook')}")
    _print(f"info,cpu,runtime:tilebook,nthr:{get_num_threads()}")
    _print(f"primitive,info,template:{'timestamp,' * _has_timestamps()}{TEMPLATE}")


def _print_event(operation: str, rest: str, when: float | None = None) -> None:
    stamp = f"{1e3 * (when or time.time()):.6f}," if _has_timestamps() else ""
    _print(f"{stamp}primitive,{operation},{rest}")


def _print(text: str) -> None:
    # One write, so that the lines of several threads do not mix.
    print(f"onednn_verbose,v1,{text}\n", end="", flush=True)
