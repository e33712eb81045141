"""Choose an implementation: the first that does not decline."""

import os
import time
from collections.abc import Callable
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple

from tilebook import verbose
from tilebook.backends import Kernel, Tally, kept
from tilebook.core import building
from tilebook.core.extras import UnavailableError
from tilebook.lowering import Declined, Unrelated
from tilebook.problems import Problem

BACKENDS = ("reference", "numba", "opencl")
DEFAULT_BACKEND = {"cpu": "numba", "opencl": "opencl"}
CACHED_PLANS = 1024
CACHED_BYTES = 64 << 20  # of their tables, or the largest problem's tensors if more
OPERAND_BYTES = 1024  # about what the description of one tensor takes

_plan_caches: list[Any] = []
_largest = Tally()


class Choice(NamedTuple):
    impl: str
    declined: tuple[tuple[str, str], ...]
    device: str  # where the kernel wants its buffers
    kernel: Kernel


def checked_backend(backend: Any, device: str) -> str:
    """The back end to use for tensors that live on `device`."""
    if backend is None:
        return DEFAULT_BACKEND[device]
    if not isinstance(backend, str) or backend not in BACKENDS:
        error = ValueError if isinstance(backend, str) else TypeError
        raise error(f"backend={backend!r} is unknown. Pass one of {BACKENDS}, or None.")
    if device != "cpu" and backend != DEFAULT_BACKEND[device]:
        raise ValueError(
            f"backend={backend!r} runs on the host, but the tensors are on {device!r}."
            " Move them with .to('cpu'), or leave backend out."
        )
    return backend


@cache
def _package(backend: str) -> ModuleType:
    """A back end, whether or not it works here. This loads none of its libraries."""
    with building.uninterrupted():
        return import_module(f"tilebook.backends.{backend}")


@cache
def load(backend: str) -> ModuleType:
    """A back end that works here; else an error that says what is missing."""
    with building.uninterrupted():
        package = _package(backend)
        package.describe()
    return package


@cache
def module(backend: str, name: str) -> ModuleType:
    """A module of a back end that works here."""
    package = load(backend)
    with building.uninterrupted():
        return import_module(f"{package.__name__}.{name}")


@cache
def provides(backend: str, primitive: str) -> bool:
    """Whether a back end has a module for a problem's `primitive`."""
    with building.uninterrupted():
        return find_spec(f"{_package(backend).__name__}.{primitive}") is not None


def plan_cache(function: Callable[..., Any]) -> Any:
    """An LRU cache that `forget` empties."""
    cached = lru_cache(maxsize=CACHED_PLANS, typed=True)(function)
    _plan_caches.append(cached)
    return cached


def forget() -> None:
    for cached in _plan_caches:
        cached.cache_clear()
    kept.bytes = _largest.bytes = 0


def setting(backend: Any, device: str) -> str | None:
    """What a choice depends on, besides the problem and the back end."""
    if backend is None:
        backend = DEFAULT_BACKEND[device]
    elif not isinstance(backend, str) or backend not in BACKENDS:
        return None  # checked_backend refuses it
    variable = _package(backend).SETTING
    return os.environ.get(variable) if variable else None


def choose(problem: Problem, backend: str) -> Choice:
    choice: Choice = _choose(problem, backend, setting(backend, "cpu"))
    return choice


@plan_cache
def _choose(problem: Problem, backend: str, setting: str | None) -> Choice:
    with building.lock:
        # An LRU cache cannot weigh its entries, and one that could would slow each hit.
        if kept.bytes > max(CACHED_BYTES, _largest.bytes):
            forget()
        tensors = sum(spec.nbytes for spec in problem.specs)
        _largest.bytes = max(_largest.bytes, tensors)
        kept.bytes += OPERAND_BYTES * len(problem.specs)
        if verbose.level() == verbose.OFF:
            return _first_taker(problem, backend)
        return _first_taker_logged(problem, backend)


def _first_taker_logged(problem: Problem, backend: str) -> Choice:
    with building.uninterrupted():  # by name, so that only a log pays for the import
        printer = import_module("tilebook.verbose.printer")
    start = time.perf_counter()
    choice = _first_taker(problem, backend)
    ms = 1e3 * (time.perf_counter() - start)
    log = printer.Printer(problem, load(backend))
    if verbose.level() == verbose.CHOICES:
        log.choice(choice.impl, choice.declined, ms)
    return choice._replace(kernel=log.around(choice.kernel, choice.impl))


def _first_taker(problem: Problem, backend: str) -> Choice:
    package, declined = load(backend), []
    if not provides(backend, problem.primitive):
        raise UnavailableError(
            f"backend={backend!r} has no {problem.primitive}. Pass another back end."
        )
    for name, build in module(backend, problem.primitive).IMPLEMENTATIONS:
        impl = f"{backend}:{name if isinstance(name, str) else name(problem)}"
        try:
            kernel = build(problem)
        except Unrelated:
            continue
        except Declined as reason:
            declined.append((impl, str(reason)))
        else:
            return Choice(impl, tuple(declined), package.DEVICE, kernel)
    raise UnavailableError(
        f"backend={backend!r} cannot run this {problem.primitive}: {declined[-1][1]}. "
        "Pass another back end."
    )


def available_backends() -> tuple[str, ...]:
    """The names of the back ends that work on this machine.

    >>> available_backends()[:2]
    ('reference', 'numba')
    """
    return tuple(name for name in BACKENDS if _why_not(name) is None)


def describe_backends() -> dict[str, list[str]]:
    """For each back end, what it runs on or why it cannot run."""
    return {
        name: [f"unavailable: {why}"]
        if (why := _why_not(name))
        else load(name).describe()
        for name in BACKENDS
    }


def _why_not(backend: str) -> str | None:
    try:
        load(backend).describe()  # again, since this may be a forked child
    except UnavailableError as error:
        return str(error)
    return None
