"""Pooling on an OpenCL device: each window is a row to reduce."""

from tilebook.backends import Implementation, Kernel
from tilebook.backends.opencl.reduction.driver import by_rows
from tilebook.backends.opencl.reduction.formula import Formula, Statistic, fold_of
from tilebook.backends.opencl.reduction.matrix import Axes
from tilebook.problems.pooling import Pooling


def _axes(problem: Pooling) -> Axes:
    windows = dict(enumerate(problem.windows, 2))
    if all(
        (x.outputs, x.taps, x.dilation, x.before) == (1, x.size, 1, 0)
        for x in problem.windows
    ):  # the window is the whole image, whose axes can then merge
        return Axes(tuple(windows), in_result={0: 0, 1: 1})
    same = {axis: axis for axis in (0, 1, *windows)}
    return Axes((), same, windows, problem.count_include_pad)


def _build(problem: Pooling) -> Kernel:
    statistic = Statistic("maximum", fold_of(problem))
    if problem.op == "avg":
        statistic = statistic._replace(name="mean", finish="total / divisor")
    formula = Formula((statistic,), integer=problem.integer)
    return by_rows(problem, formula, _axes(problem))


IMPLEMENTATIONS = (Implementation("rows", _build),)
