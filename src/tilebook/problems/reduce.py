"""Reduce: the elements along some axes become one."""

from dataclasses import dataclass
from math import prod
from typing import Any

from tilebook.core import dtypes
from tilebook.core.arguments import axes_of, flag
from tilebook.core.chain import Chain
from tilebook.core.layout import Layout, Shape, dense
from tilebook.core.spec import Spec
from tilebook.core.tags import Tag
from tilebook.problems import reduction
from tilebook.problems.operands import check_arithmetic_type, check_post_ops
from tilebook.problems.result import result_spec

NORMS = ("norm_lp_max", "norm_lp_sum", "norm_lp_power_p_max", "norm_lp_power_p_sum")
OPERATIONS = ("sum", "mean", "max", "min", "mul", *NORMS)


@dataclass(frozen=True)
class Reduce(reduction.Reduction):
    """Each result combines one row: the `length` elements that differ along `axes`.

    sum, mul   start from 0 and 1, which is what an empty row gives
    mean       the sum, divided by f32(length)
    max, min   their rows are never empty
    norm_lp_*  the sum of |v| ** p. Then `eps` is added (_sum) or is the least that it
               can be (_max; NaN stays). Then the p-th root, unless the op has "power_p"

    The chain's tensors and the result's scales go by the axes of `dst`, which has lost
    `axes` unless `keepdims`; `src_axes` leads from those back to the source.
    """

    primitive = "reduce"
    axes: tuple[int, ...]  # of the source, ascending; perhaps none
    keepdims: bool
    p: float  # finite and at least 1. Like eps it is an f32, and only the norms use it
    eps: float

    @property
    def length(self) -> int:
        return prod(self.srcs[0].layout.shape[axis] for axis in self.axes)

    @property
    def src_axes(self) -> tuple[int, ...]:
        """For each axis of `dst`, the source's axis that it stands for."""
        return _remaining(len(self.srcs[0].layout.shape), self.axes, self.keepdims)


def describe(
    srcs: tuple[Spec, ...],
    out: Spec | None,
    op: str,
    axis: Any,
    keepdims: Any,
    p: float | None,
    eps: float | None,
    dtype: Any,
    post_ops: Chain,
) -> Reduce:
    x, *operands = srcs
    check_arithmetic_type(x, "x")
    sizes, keepdims = x.layout.shape, flag(keepdims, "keepdims")
    axes = tuple(range(len(sizes))) if axis is None else axes_of(sizes, axis)
    p, eps = _norm_numbers(op, p, eps)
    if op in reduction.COMPARISONS and (empty := [a for a in axes if not sizes[a]]):
        raise ValueError(
            f"axis {empty[0]} of x, whose shape is {sizes}, is empty, and no elements "
            f"have a {op}. Reduce other axes, or test for an empty x first."
        )
    remaining = _remaining(len(sizes), axes, keepdims)
    shape = tuple(1 if axis in axes else sizes[axis] for axis in remaining)
    integer = reduction.is_integer(op, x)

    def default_dtype() -> dtypes.DType:
        if integer and op == "sum":
            return dtypes.BY_NAME["s32"]
        return reduction.default_type(op, x, post_ops)

    dst = result_spec(
        shape,
        None,
        dtype,
        out,
        default_layout=lambda: _default_layout(shape, x.layout, remaining, axes),
        default_dtype=default_dtype,
    )
    check_post_ops(post_ops, operands, dst, out is not None)
    return Reduce(srcs, dst, op, integer, axes, keepdims, p, eps, chain=post_ops)


def _remaining(rank: int, axes: tuple[int, ...], keepdims: bool) -> tuple[int, ...]:
    return tuple(axis for axis in range(rank) if keepdims or axis not in axes)


def _norm_numbers(op: str, p: float | None, eps: float | None) -> tuple[float, float]:
    for argument, value in (("p", p), ("eps", eps)):
        if value is not None and op not in NORMS:
            raise ValueError(
                f"{argument}={value} means nothing to op={op!r}. Leave it out, or pass "
                f"one of {' '.join(NORMS)}."
            )
    return (
        reduction.f32_at_least(1, 2.0 if p is None else p, "p"),
        reduction.f32_at_least(0, eps or 0.0, "eps"),
    )


def _default_layout(
    shape: Shape, x: Layout, remaining: tuple[int, ...], axes: tuple[int, ...]
) -> Layout:
    """The order of x, and its blocks but for those on a reduced axis."""
    order = tuple(remaining.index(axis) for axis in x._order if axis in remaining)
    blocks = ((remaining.index(a), size) for a, size in x.inner_blocks if a not in axes)
    return dense(shape, Tag(order, tuple(blocks)))
