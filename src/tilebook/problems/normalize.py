"""Softmax and the norms: statistics of a row, and then a map of each element."""

from dataclasses import dataclass
from math import prod
from typing import Any, Literal, TypeAlias

from tilebook.core.arguments import axes_of
from tilebook.core.chain import Chain, Step
from tilebook.core.layout import Shape, dense_like
from tilebook.core.spec import Spec
from tilebook.problems import Problem, reduction
from tilebook.problems.operands import check_arithmetic_type, check_post_ops, spread_out
from tilebook.problems.result import result_spec

Op: TypeAlias = Literal["softmax", "log_softmax", "layer_norm", "rms_norm"]


@dataclass(frozen=True)
class Normalize(Problem):
    """A row is the `length` elements of the first source that differ only along `axes`.
    With v for their dequantized values, and everything in f32:

    op           centre   total of d = v - centre   each element becomes
    softmax      max(v)   sum(exp(d))               exp(d) / total
    log_softmax  max(v)   sum(exp(d))               d - log(total)
    layer_norm   mean(v)  sum(d * d)                d / sqrt(total / length + eps)
    rms_norm     0        sum(d * d)                d / sqrt(total / length + eps)

    It then goes through the chain and is stored. A norm's weight and bias are just the
    chain's first steps, a "mul" and an "add", and have been given axes of size 1 so
    that they broadcast like any other operand.

    Sums are as in a Reduction, and a mean is a sum divided by f32(length). The last
    column may multiply by a reciprocal. Whatever these formulas make of NaN and
    infinity is the result: exp(-inf) is exactly 0, and a row of only -inf is NaN.

    If it is `in_place`, `dst` may be the first source itself: an element may then be
    written only once its row's statistics are known, and only once.
    """

    primitive = "normalize"
    op: Op
    axes: tuple[int, ...]  # ascending; one for a softmax, and at least one for a norm
    eps: float  # a finite f32, not negative; 0 for a softmax

    @property
    def length(self) -> int:
        return prod(self.dst.layout.shape[axis] for axis in self.axes)

    @property
    def elementwise(self) -> range:
        return range(len(self.srcs))


def describe(
    srcs: tuple[Spec, ...],
    out: Spec | None,
    op: Op,
    axis: Any,
    eps: float,
    affine: Chain,  # the steps of the weight and the bias, as far as they are given
    dtype: Any,
    post_ops: Chain,
) -> Normalize:
    x, *rest = srcs
    check_arithmetic_type(x, "x")
    shape = x.layout.shape
    if not (axes := axes_of(shape, axis)):
        raise ValueError(f"axis={axis} names no axis. Pass at least one, such as -1.")
    eps = reduction.f32_at_least(0, eps, "eps")
    steps = [step for step in affine if step.kind == "tensor"]
    for k, step in enumerate(steps):
        rest[k] = _along_rows(rest[k], step, shape, axes)
    dst = result_spec(
        shape,
        None,
        dtype,
        out,
        default_layout=lambda: dense_like(x.layout),
        default_dtype=lambda: reduction.default_type(op, x, post_ops),
    )
    check_post_ops(post_ops, rest[len(steps) :], dst, out is not None)
    return Normalize((x, *rest), dst, op, axes, eps, chain=(*affine, *post_ops))


def _along_rows(spec: Spec, step: Step, shape: Shape, axes: tuple[int, ...]) -> Spec:
    argument = "weight" if step.name == "mul" else "bias"
    check_arithmetic_type(spec, argument)
    given, row = spec.layout.shape, tuple(shape[axis] for axis in axes)
    if not given:
        return spec
    if given != row:
        last = tuple(range(-len(given), 0))
        fits = shape[-len(given) :] == given
        raise ValueError(
            f"{argument} has shape {given}, but the rows of x, along axes {axes} of "
            f"{shape}, have shape {row}. Pass one value for each element of a row."
            + (f" This {argument} fits axis={last}." if fits else "")
        )
    return spread_out(spec, [axis in axes for axis in range(axes[0], len(shape))])
