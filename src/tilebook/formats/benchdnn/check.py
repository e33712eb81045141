"""Run one job: against the reference, or against the clock."""

from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook import dispatch
from tilebook.core import dtypes
from tilebook.core.extras import UnavailableError
from tilebook.formats.benchdnn import bounds
from tilebook.formats.benchdnn.data import Data, Filled, fill, planned
from tilebook.formats.benchdnn.job import Job
from tilebook.testing.timing import Timing, bench

_TELLING = 32  # this many results that are all the same say little about a kernel


class Outcome(NamedTuple):
    state: str  # as benchdnn names it
    detail: str = ""
    impl: str = ""
    timing: Timing | None = None


def run(job: Job, backend: str, mode: str = "c", repeats: int = 1) -> Outcome:
    """`mode` has benchdnn's letters: check, time (p or f), run, or initialize."""
    try:
        data = fill(job)
        expected = data.dst.copy()
        reference = planned(data, expected, "reference")
    except (ValueError, TypeError) as error:
        return Outcome("INVALID_ARGUMENTS", _one_line(error))
    if "c" in mode:
        reference.run()
    try:
        for _ in range(repeats):
            outcome = _attempt(data, expected, backend, mode)
            if outcome.state == "FAILED":
                return outcome
        if "p" in mode or "f" in mode:
            outcome = outcome._replace(timing=_time(data, backend))
    except UnavailableError as error:
        return Outcome("UNIMPLEMENTED", _one_line(error))
    except Exception as error:  # one kernel's fault must not hide the other cases
        return Outcome("FAILED", f"{type(error).__name__}: {_one_line(error)}")
    return outcome


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def _attempt(data: Data, expected: Filled, backend: str, mode: str) -> Outcome:
    actual = data.dst.copy()
    plan = planned(data, actual, backend)
    if "c" not in mode:
        if mode == "r":
            plan.run()
        return Outcome("INITIALIZED" if mode == "i" else "EXECUTED", impl=plan.impl)
    inputs = [(x.memory, x.memory.copy()) for x in data.inputs]
    plan.run()
    if not all(np.array_equal(*pair) for pair in inputs):
        return Outcome("FAILED", "an input was changed", plan.impl)
    if fault := _difference(data, actual, expected):
        return Outcome("FAILED", fault, plan.impl)
    results = _bits(np.asarray(expected.tensor)).ravel()
    if results.size >= _TELLING and (results == results[0]).all():
        return Outcome("MISTRUSTED", "all results are the same", plan.impl)
    return Outcome("PASSED", impl=plan.impl)


def _difference(data: Data, actual: Filled, expected: Filled) -> str:
    if np.array_equal(actual.memory, expected.memory):
        return ""
    got, wanted = np.asarray(actual.tensor), np.asarray(expected.tensor)
    differs = _bits(got) != _bits(wanted)
    with np.errstate(invalid="ignore"):
        wrong = differs & ~(
            np.isnan(got.astype(float)) & np.isnan(wanted.astype(float))
        )
    if wrong.any() and not bounds.is_exact(data.job):
        wrong &= ~bounds.within(data, got)
    if wrong.any():
        at = tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))
        return (
            f"errors:{wrong.sum()} total:{wrong.size}; "
            f"{list(at)} is {float(got[at]):.10g}, not {float(wanted[at]):.10g}"
        )
    if stray := np.sum(_cells(actual) != _cells(expected)) - differs.sum():
        return f"errors:{stray} in the padding, or outside the destination"
    return ""


def _bits(values: NDArray[Any]) -> NDArray[Any]:
    return values.view(f"u{values.itemsize}")


def _cells(x: Filled) -> NDArray[Any]:
    """All of the memory, an element at a time."""
    dtype = dtypes.BY_NAME[x.operand.dtype]
    if dtypes.bits(dtype) == 4:
        return ref.unpack(x.memory, 2 * x.memory.size, np.uint8)
    return _bits(x.memory.view(dtype))


def _time(data: Data, backend: str) -> Timing:
    job, device = data.job, dispatch.load(backend).DEVICE
    plan = planned(data, data.dst.copy(), backend, lambda x: x.tensor.to(device))
    flops = 2 * prod(job.dst.shape) * (job.depth or 0)
    timer = partial(bench, bytes=sum(x.nbytes for x in job.operands), flops=flops)
    if device == "cpu":
        return timer(plan.run)
    from tilebook.backends.opencl.device import queue

    def run_to_the_end() -> None:
        plan.run()
        queue().finish()

    return timer(run_to_the_end)
