"""Choose an implementation: the first that does not decline."""

from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

from tilebook.backends import Kernel
from tilebook.core.extras import UnavailableError
from tilebook.lowering import Declined
from tilebook.problems import Problem

BACKENDS = ("reference", "numba", "opencl")
DEFAULT_BACKEND = {"cpu": "numba", "opencl": "opencl"}
CACHED_PLANS = 1024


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
def load(backend: str) -> ModuleType:
    """A back end that works here; else an error that says what is missing."""
    package = import_module(f"tilebook.backends.{backend}")
    package.describe()
    return package


@lru_cache(maxsize=CACHED_PLANS)
def choose(problem: Problem, backend: str) -> Choice:
    package, declined = load(backend), []
    module = import_module(f"{package.__name__}.{problem.primitive}")
    for name, build in module.IMPLEMENTATIONS:
        impl = f"{backend}:{name if isinstance(name, str) else name(problem)}"
        try:
            kernel = build(problem)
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
        load(backend)
    except UnavailableError as error:
        return str(error)
    return None
