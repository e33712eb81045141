"""Reduce on Numba."""

from functools import partial

from tilebook.backends import Bindable
from tilebook.backends.numba.reduction.driver import (
    Recipe,
    by_rows,
    by_sign_of_scale,
    implementations,
    loaded_type,
)
from tilebook.backends.numba.reduction.statistics import Statistic, extreme
from tilebook.lowering.rows.transfers import reduced, writing
from tilebook.problems.reduce import NORMS, Reduce


def _statistic(problem: Reduce, op: str) -> Statistic:
    source, p = loaded_type(problem, problem.integer), problem.p
    if problem.compares:
        return extreme(op, source)
    if op in NORMS:
        term, root = {1.0: ("size", "none"), 2.0: ("square", "sqrt")}.get(
            p, ("power", "root")
        )
        root = "none" if "power_p" in op else root
        return Statistic(source, term, "sum", f"lp {op[-3:]} {root}")
    if op == "mean":
        return Statistic(source, "itself", "sum", "mean")
    return Statistic(source, "itself", op, register="s32" if problem.integer else "f32")


def _kernel(problem: Reduce, vectors: bool, op: str) -> Bindable:
    statistic = _statistic(problem, op)
    axes = {a: k for k, a in enumerate(problem.src_axes) if a not in problem.axes}
    result = writing(problem, reduced(problem, statistic.result))
    p = problem.p if statistic.term == "power" else 1
    recipe = Recipe(
        problem.axes, (statistic,), result, axes, problem.length, problem.eps, p
    )
    return by_rows(problem, recipe, vectors)


def _build(problem: Reduce, vectors: bool) -> Bindable:
    return by_sign_of_scale(problem, partial(_kernel, problem, vectors))


IMPLEMENTATIONS = implementations(_build)
