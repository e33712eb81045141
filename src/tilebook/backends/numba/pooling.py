"""Pooling on Numba."""

from functools import partial
from math import prod

from tilebook.backends import Bindable, Implementation
from tilebook.backends.numba.pool import in_turn
from tilebook.backends.numba.reduction.driver import (
    Recipe,
    by_rows,
    by_sign_of_scale,
    implementations,
    is_readable,
    loaded_type,
)
from tilebook.backends.numba.reduction.pixels import by_pixels
from tilebook.backends.numba.reduction.sliding import by_lines
from tilebook.backends.numba.reduction.statistics import Statistic, extreme
from tilebook.backends.numba.reduction.taps import by_taps
from tilebook.lowering.rows.bands import as_one_line, bands, covers_all
from tilebook.lowering.rows.transfers import reduced, writing
from tilebook.problems.pooling import Pooling


def _statistic(problem: Pooling, op: str) -> Statistic:
    source = loaded_type(problem, problem.integer)
    if problem.compares:
        return extreme(op, source)
    return Statistic(source, "itself", "sum", "mean")


def _kernel(problem: Pooling, vectors: bool, op: str) -> Bindable:
    if not problem.dst.layout.span:
        return in_turn([])
    statistic, windows = _statistic(problem, op), problem.windows
    is_global = all(map(covers_all, windows))
    line = as_one_line(problem) if is_global and is_readable(problem) else None
    if line or not is_global:
        problem = line or problem
        cut = bands(problem, is_readable(problem))
        return (by_lines if cut.separable else by_pixels)(
            problem, cut, statistic, vectors
        )
    # Global pooling is a reduce, whose threads can share one window.
    divisor = prod(int(x.divisors(problem.count_include_pad)[0]) for x in windows)
    result = writing(problem, reduced(problem, statistic.result))
    axes = tuple(range(2, 2 + len(windows)))
    recipe = Recipe(axes, (statistic,), result, {0: 0, 1: 1}, divisor)
    return by_rows(problem, recipe, vectors)


def _build(problem: Pooling, vectors: bool) -> Bindable:
    return by_sign_of_scale(problem, partial(_kernel, problem, vectors))


def _general(problem: Pooling) -> Bindable:
    return by_sign_of_scale(
        problem, lambda op: by_taps(problem, _statistic(problem, op))
    )


IMPLEMENTATIONS = (
    *implementations(_build, "elements"),
    Implementation("general", _general),
)
