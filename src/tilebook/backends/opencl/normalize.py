"""Softmax and the norms on an OpenCL device."""

from tilebook.backends import Implementation, Kernel
from tilebook.backends.opencl.reduction.driver import by_rows
from tilebook.backends.opencl.reduction.formula import (
    LARGEST_NUMBER,
    SUM,
    Formula,
    Statistic,
)
from tilebook.backends.opencl.reduction.matrix import Axes
from tilebook.problems.normalize import Normalize

_TOP = Statistic("maximum", LARGEST_NUMBER)
_ODDS = Statistic("sum of exponentials", SUM, "exp(v - centre)", "1 / total")
_MEAN = Statistic("mean", SUM, finish="total / divisor")
_SQUARES = Statistic("mean square", SUM, "v * v", "1 / sqrt(total / divisor + eps)")
_VARIANCE = _SQUARES._replace(name="variance", term="(v - centre) * (v - centre)")
_FORMULAS = {
    "softmax": Formula((_TOP, _ODDS), "exp(v - centre) * last"),
    "log_softmax": Formula(
        (_TOP, _ODDS._replace(finish="log(total)")), "v - centre - last"
    ),
    "layer_norm": Formula((_MEAN, _VARIANCE), "(v - centre) * last"),
    "rms_norm": Formula((_SQUARES,), "v * last"),
}


def _build(problem: Normalize) -> Kernel:
    formula = _FORMULAS[problem.op]._replace(eps=problem.eps)
    same = {axis: axis for axis in range(len(problem.dst.layout.shape))}
    return by_rows(problem, formula, Axes(problem.axes, in_result=same))


IMPLEMENTATIONS = (Implementation("rows", _build),)
