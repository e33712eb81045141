"""Pooling on Numba."""

from math import prod

from tilebook.backends import Bindable, Implementation
from tilebook.backends.numba.pool import in_turn
from tilebook.backends.numba.reduction.driver import (
    Recipe,
    by_rows,
    implementations,
    loaded_type,
)
from tilebook.backends.numba.reduction.sliding import by_bands
from tilebook.backends.numba.reduction.statistics import Statistic, extreme
from tilebook.backends.numba.reduction.taps import by_taps
from tilebook.lowering.rows.bands import covers_all
from tilebook.lowering.rows.transfers import FIRST, local, writing
from tilebook.problems.pooling import Pooling


def _statistic(problem: Pooling) -> Statistic:
    source = loaded_type(problem, problem.integer)
    if problem.compares:
        return extreme(problem.op, source)
    return Statistic(source, "itself", "sum", "mean")


def _build(problem: Pooling, vectors: bool) -> Bindable:
    if not problem.dst.layout.span:
        return in_turn([])
    statistic, windows = _statistic(problem), problem.windows
    if not all(map(covers_all, windows)):
        return by_bands(problem, statistic, vectors)
    # Global pooling is a reduce, whose threads can share one window.
    divisor = prod(int(x.divisors(problem.count_include_pad)[0]) for x in windows)
    result = writing(problem, local(FIRST, statistic.result))
    axes = tuple(range(2, 2 + len(windows)))
    recipe = Recipe(axes, (statistic,), result, {0: 0, 1: 1}, divisor)
    return by_rows(problem, recipe, vectors)


IMPLEMENTATIONS = (
    *implementations(_build, "elements"),
    Implementation("general", lambda problem: by_taps(problem, _statistic(problem))),
)
