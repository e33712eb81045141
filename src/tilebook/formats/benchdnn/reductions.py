"""The drivers softmax, lnorm, pool and reduction."""

from tilebook.core.arguments import axis_of
from tilebook.core.layout import Shape
from tilebook.formats.benchdnn.cases import Case
from tilebook.formats.benchdnn.descriptors import pooling, shape_with_batch, shapes
from tilebook.formats.benchdnn.epilogue import operand, runs_in_place, steps
from tilebook.formats.benchdnn.job import (
    Job,
    Operand,
    Step,
    forward_only,
    invalid,
    lacking,
    layout_of,
)
from tilebook.problems.reduce import NORMS

LNORM_EPS = 1 / 16  # benchdnn's, which has no option for it


def softmax(case: Case) -> Job:
    given = case.options
    shape = shape_with_batch(case.problem.text, given["mb"])
    types, tags = (given["sdt"], given["ddt"]), (given["stag"], given["dtag"])
    x, dst = _operands(case, (shape, shape), types, tags)
    options = {
        "axis": axis_of(shape, given["axis"]),
        "log": given["alg"] == "logsoftmax",
    }
    forward_only(given["dir"], "softmax")
    if given["alg"] == "softmax_inf_as_zero":
        raise lacking("a softmax that turns a row of -inf into zeros")
    return Job(
        "softmax",
        (x._replace(scale=None),),
        dst,
        _late_scale(x) + steps(case, dst),
        tuple(options.items()),
        in_place=runs_in_place(case, x, dst),
    )


def lnorm(case: Case) -> Job:
    given, (shape,) = case.options, shapes(case.problem.text, 1)
    types, tags, flags = given["dt"] * 2, (*given["tag"], "any"), given["flags"]
    x, dst = _operands(case, (shape, shape), types, tags)
    forward_only(given["dir"], "layer normalization")
    if "g" in flags:
        raise lacking("a mean and a variance that are given (--flags=G)")
    row = Operand(layout_of(shape[-1:], "a"), given["ss_dt"])
    chain = _late_scale(x) + steps(case, dst, channels=len(shape) - 1)
    bias = row if "h" in flags else None
    if bias and "m" in flags:  # rms_norm has no bias, but may add a tensor
        bias, chain = None, (Step("add", rhs=bias), *chain)
    return Job(
        "rms_norm" if "m" in flags else "layer_norm",
        (x._replace(scale=None), *[row] * ("c" in flags)),
        dst,
        chain,
        (("eps", LNORM_EPS),),
        bias,
        in_place=runs_in_place(case, x, dst),
    )


def _late_scale(x: Operand) -> tuple[Step, ...]:
    """Here oneDNN multiplies the result by the source's scale, and not the source."""
    if x.scale and x.scale.value is None:
        raise invalid("a policy that its tensor does not have")
    return (Step("linear", x.scale.value or 0),) if x.scale else ()


def pool(case: Case) -> Job:
    given, (images, channels, axes) = case.options, pooling(case.problem.text)
    outer, algorithm = (given["mb"] or images, channels), given["alg"]
    source = (*outer, *(axis.size for axis in axes))
    target = (*outer, *(axis.output for axis in axes))
    x, dst = _operands(case, (source, target), given["dt"] * 2, (given["tag"], "any"))
    forward_only(given["dir"], "pooling")
    window = tuple(axis.window for axis in axes)
    if any(start >= stop for start, stop in window):
        raise invalid("a pooling that reads only padding")
    if algorithm != "avg_p" and any(axis.has_empty_window for axis in axes):
        if algorithm == "max":  # oneDNN gives the lowest number of the type
            raise lacking("the maximum of a window that lies wholly in the padding")
        raise invalid("the average of no elements")
    options = {
        "op": algorithm[:3],
        "kernel_size": tuple(axis.taps for axis in axes),
        "stride": tuple(axis.stride for axis in axes),
        "padding": tuple(axis.padding for axis in axes),
        "dilation": tuple(axis.dilation for axis in axes),
        "count_include_pad": algorithm == "avg_p",
    }
    return Job(
        "pool", (x,), dst, steps(case, dst), tuple(options.items()), window=window
    )


def reduction(case: Case) -> Job:
    given, (source, target) = case.options, shapes(case.problem.text, 2)
    axes = tuple(k for k, size in enumerate(source) if size != target[k])
    if any(target[axis] != 1 for axis in axes):
        raise ValueError("each size of the second shape must be 1, or as in the first.")
    types, tags = (given["sdt"], given["ddt"]), (given["stag"], given["dtag"])
    x, dst = _operands(case, (source, target), types, tags)
    options = {"op": given["alg"], "axis": axes, "keepdims": True}
    if given["alg"] in NORMS:
        if given["p"] < 1 or given["eps"] < 0:
            raise invalid("a norm whose p is below 1, or whose eps is negative")
        options |= {"p": given["p"], "eps": given["eps"]}
    elif given["alg"] in ("max", "min") and not all(source[axis] for axis in axes):
        raise invalid("the maximum or minimum of no elements")
    return Job("reduce", (x,), dst, steps(case, dst), tuple(options.items()))


def _operands(
    case: Case,
    sizes: tuple[Shape, Shape],
    types: tuple[str, ...],
    tags: tuple[str, ...],
) -> tuple[Operand, Operand]:
    """The source and the result, for which "any" is the tag of the source."""
    first = "abx" if tags[0] == "any" else tags[0]
    return (
        operand(case, "src", layout_of(sizes[0], first), types[0]),
        operand(case, "dst", layout_of(sizes[1], tags[1], (), first), types[1]),
    )
