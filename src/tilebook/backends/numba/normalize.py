"""Softmax and the norms on Numba."""

from tilebook.backends import Bindable
from tilebook.backends.numba.reduction.driver import (
    Recipe,
    by_rows,
    implementations,
    loaded_type,
)
from tilebook.backends.numba.reduction.statistics import Statistic
from tilebook.lowering.epilogue import Assembly
from tilebook.lowering.operand import Operand
from tilebook.lowering.rows.transfers import FIRST, SECOND, TERMS, local, writing
from tilebook.problems.normalize import Normalize


def _formula(problem: Normalize) -> tuple[tuple[Statistic, ...], Assembly]:
    """The statistics of a row, and what an element then becomes."""
    source, x = loaded_type(problem), Operand.of(problem, 1)
    first, second, terms = (local(name, "f32") for name in (FIRST, SECOND, TERMS))
    top = Statistic(source, "itself", "larger")
    match problem.op:
        case "softmax":
            total = Statistic(source, "odds", "sum", "inverse", keeps_terms=True)
            return (top, total), writing(problem, terms, ("mul", second))
        case "log_softmax":
            total = Statistic(source, "odds", "sum", "log")
            return (top, total), writing(problem, x, ("sub", first), ("sub", second))
        case "layer_norm":
            mean = Statistic(source, "itself", "sum", "mean")
            spread = Statistic(source, "squared_deviation", "sum", "inverse_deviation")
            return (mean, spread), writing(problem, x, ("sub", first), ("mul", second))
        case "rms_norm":
            spread = Statistic(source, "square", "sum", "inverse_deviation")
            return (spread,), writing(problem, x, ("mul", first))


def _build(problem: Normalize, vectors: bool) -> Bindable:
    axes = {axis: axis for axis in range(len(problem.dst.layout.shape))}
    (*first, last), result = _formula(problem)
    statistics = *first, last._replace(prefetches=True)
    recipe = Recipe(problem.axes, statistics, result, axes, problem.length, problem.eps)
    return by_rows(problem, recipe, vectors)


IMPLEMENTATIONS = implementations(_build)
