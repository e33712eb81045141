"""Reduce on an OpenCL device."""

from tilebook.backends import Implementation, Kernel
from tilebook.backends.opencl.reduction.driver import by_rows
from tilebook.backends.opencl.reduction.formula import SUM, Formula, Statistic, fold_of
from tilebook.backends.opencl.reduction.matrix import Axes
from tilebook.problems.reduce import NORMS, Reduce

# By p: an element's power, and the root that undoes it.
_POWERS: dict[float, tuple[str, str]] = {
    1: ("fabs(v)", "{}"),
    2: ("v * v", "sqrt({})"),
}
_ANY_POWER = "pow(fabs(v), (floats)p)", "pow({}, (floats)(1 / p))"


def _statistic(problem: Reduce) -> Statistic:
    op = problem.op
    if op in NORMS:
        power, root = _POWERS.get(problem.p, _ANY_POWER)
        total = "total + eps" if op.endswith("sum") else "total < eps ? eps : total"
        finish = total if "power_p" in op else root.format(total)
        return Statistic("sum of powers", SUM, power, finish)
    if op == "mean":
        return Statistic("mean", SUM, finish="total / divisor")
    return Statistic("product" if op == "mul" else op, fold_of(problem))


def _build(problem: Reduce) -> Kernel:
    formula = Formula(
        (_statistic(problem),), integer=problem.integer, eps=problem.eps, p=problem.p
    )
    kept = {a: k for k, a in enumerate(problem.src_axes) if a not in problem.axes}
    return by_rows(problem, formula, Axes(problem.axes, in_result=kept))


IMPLEMENTATIONS = (Implementation("rows", _build),)
