"""Marks an attempt at an exercise, on the smallest inputs first."""

import copy
import difflib
import dis
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tilebook.testing.difference import difference
from tilebook.testing.exercises import Case, Exercise, Sprint, registry
from tilebook.testing.report import Report
from tilebook.testing.timing import bench, machine_limits


def check(fn: Callable[..., Any], *, strict: bool = False) -> Report:
    """Mark one of the book's exercises, which is found by the name of `fn`.

    Args:
        fn: Your attempt.
        strict: Raise AssertionError unless the attempt is right.

    Returns:
        A report with ``.ok`` and ``.diagnosis``. It shows the smallest input that
        fails, with the wanted result beside yours; in a notebook, as a picture. In an
        exercise on speed, a right attempt is timed too, and ``.score`` is the share of
        this machine's limit that it reaches. No score is too low to pass.

    >>> def lines_touched(start, count, stride):
    ...     return count
    >>> print(check(lines_touched))
    lines_touched: wrong. The result should be 1 but is 2.
    The smallest input that fails:
      start = 0
      count = 2
      stride = 0
    wanted   actual
    1        2
    """
    if not callable(fn):
        raise TypeError(
            f"check takes a function, but got {type(fn).__name__}. "
            "Write check(name), without calling the function."
        )
    name = getattr(fn, "__name__", type(fn).__name__)
    report = _mark(name, fn, _find(name))
    if strict and not report.ok:
        raise AssertionError(str(report))
    return report


def _find(name: str) -> Exercise:
    exercises = registry()
    if name in exercises:
        return exercises[name]
    near = difflib.get_close_matches(name, exercises)
    known = "The nearest are" if near else "The exercises are"
    raise ValueError(
        f"No exercise is called {name!r}; check goes by the function's name. "
        f"{known}: {', '.join(near or sorted(exercises))}."
    )


def _mark(name: str, fn: Callable[..., Any], exercise: Exercise) -> Report:
    if _is_stub(fn):
        return _not_attempted(name)
    cases = sorted(exercise.cases(), key=_size)
    if sprint := exercise.sprint:
        cases.append(sprint.case())
    for case in cases:
        if (failure := _failure(name, fn, exercise, case)) is not None:
            return failure
    diagnosis = f"All {len(cases)} inputs gave the right result."
    if sprint is None:
        return Report(name, "correct", diagnosis)
    score, words = _score(partial(fn, *cases[-1]), sprint)
    return Report(name, "correct", f"{diagnosis} {words}", score=score)


def _not_attempted(name: str) -> Report:
    return Report(name, "not attempted", "Fill it in, then run this again.")


def _failure(
    name: str, fn: Callable[..., Any], exercise: Exercise, case: Case
) -> Report | None:
    parameters = inspect.signature(exercise.answer).parameters
    # Copied now, because the attempt may write to its arguments.
    inputs = dict(zip(parameters, copy.deepcopy(case), strict=True))
    wanted = exercise.answer(*copy.deepcopy(case))
    try:
        actual = fn(*case)
    except NotImplementedError:
        return _not_attempted(name)
    except Exception as error:
        raised = f"It raised {type(error).__name__}: {error}"
        return Report(name, "wrong", raised, inputs, {"wanted": wanted})
    if fault := difference(wanted, actual):
        if hasattr(actual, "__array__"):  # a Tensor or a launch shows its values
            actual = np.asarray(actual)
        results = {"wanted": wanted, "actual": actual}
        return Report(name, "wrong", fault, inputs, results)
    return None


def _score(run: Callable[[], object], sprint: Sprint) -> tuple[float, str]:
    """The share of this machine's limit that `run` reaches, and that in words."""
    if sprint.on_device and (launch := getattr(run(), "run", None)):
        from tilebook.testing import _device  # loads PyOpenCL

        timing = _device.timed(launch, bytes=sprint.bytes)
        copying = _device.copy_gb_per_s(sprint.bytes or 0)
        score = timing.gb_per_s / copying
        limit = f"the device's own copy, {copying:.3g} GB/s"
    elif sprint.flops:
        timing = bench(run, flops=sprint.flops, rounds=3)
        peak = machine_limits().gflops
        score, limit = timing.gflops / peak, f"one core's f32 peak, {peak:.3g} GFLOP/s"
    else:
        timing = bench(run, bytes=sprint.bytes, rounds=3)
        copying = machine_limits().copy_gb_per_s(sprint.bytes or 0)
        score = timing.gb_per_s / copying
        limit = f"one core's plain copy, {copying:.3g} GB/s"
    share = f"{float(f'{100 * score:.2g}'):g}%"
    return score, f"The largest took {timing}: {share} of {limit}."


def _is_stub(fn: Callable[..., Any]) -> bool:
    """Whether the body is empty. One that only forgets to return is an attempt."""
    fn = inspect.unwrap(fn)
    if not inspect.isfunction(fn):
        return False
    return all(
        step.opname in ("RESUME", "NOP", "RETURN_VALUE")
        or (step.opname.endswith("_CONST") and step.argval in (None, ...))
        for step in dis.get_instructions(fn)
    )


def _size(case: Case) -> tuple[int, float]:
    """How much there is to read in a case: how many numbers, then how large."""
    count, total = 0, 0.0
    for item in case:
        if isinstance(item, tuple | list):
            more, larger = _size(tuple(item))
        elif isinstance(item, int | float):
            more, larger = 1, abs(item)
        else:
            more, larger = int(np.size(item)), 0
        count, total = count + more, total + larger
    return count, total
