"""Concat: tensors joined along one axis."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from tilebook.core import dtypes
from tilebook.core.arguments import axis_of
from tilebook.core.dtypes import DType
from tilebook.core.layout import (
    Layout,
    Shape,
    block_counts,
    block_size,
    dense,
    order_of,
)
from tilebook.core.spec import Spec
from tilebook.core.tags import Tag
from tilebook.problems import Problem
from tilebook.problems.result import result_spec


@dataclass(frozen=True)
class Concat(Problem):
    primitive = "concat"
    axis: int
    starts: tuple[int, ...]  # where each source begins along the axis


def describe(
    srcs: tuple[Spec, ...], out: Spec | None, axis: Any, layout: Any, dtype: Any
) -> Concat:
    if not srcs:
        raise ValueError("xs is empty, so the result has no shape. Pass one or more.")
    layouts = [src.layout for src in srcs]
    first = layouts[0].shape
    axis = axis_of(first, axis)
    for number, other in enumerate(layouts):
        _check_shape(number, other.shape, first, axis)
    *starts, total = accumulate((x.shape[axis] for x in layouts), initial=0)
    shape = (*first[:axis], total, *first[axis + 1 :])
    dst = result_spec(
        shape,
        layout,
        dtype,
        out,
        default_layout=lambda: _default_layout(layouts, shape, axis, starts),
        default_dtype=lambda: _common_dtype(srcs),
    )
    for src in srcs:
        dtypes.check_conversion(src.dtype, dst.dtype)
    return Concat(srcs, dst, axis, tuple(starts))


def _check_shape(number: int, shape: Shape, first: Shape, axis: int) -> None:
    if len(shape) != len(first):
        raise ValueError(
            f"xs[{number}] has {len(shape)} axes, but xs[0] has {len(first)}: shapes "
            f"{shape} and {first}. Reshape the inputs to one rank."
        )
    for other, (size, wanted) in enumerate(zip(shape, first, strict=True)):
        if other != axis and size != wanted:
            raise ValueError(
                f"xs[{number}] has size {size} on axis {other}, but xs[0] has "
                f"{wanted}: shapes {shape} and {first}. Inputs may differ only on "
                f"the axis that joins them, which is axis={axis}."
            )


def _common_dtype(srcs: tuple[Spec, ...]) -> DType:
    for number, src in enumerate(srcs):
        if src.dtype != srcs[0].dtype:
            raise ValueError(
                f"xs[{number}] holds {dtypes.name(src.dtype)}, but xs[0] holds "
                f"{dtypes.name(srcs[0].dtype)}. Pass the result's dtype."
            )
    return srcs[0].dtype


def _default_layout(
    layouts: list[Layout], shape: Shape, axis: int, starts: list[int]
) -> Layout:
    """oneDNN's rule: the first blocked source if no block is cut, else a plain one."""
    blocked = [x for x in layouts if x.inner_blocks][:1]
    models = [
        x
        for x in blocked
        if all(start % block_size(x.inner_blocks, axis) == 0 for start in starts)
    ]
    # Where the axis has size 1, its stride does not say where it belongs.
    models += [
        x for x in layouts if not x.inner_blocks and x.span and x.shape[axis] != 1
    ]
    if not models:
        return Layout(shape)
    blocks = models[0].inner_blocks
    order = order_of(models[0].strides, block_counts(shape, blocks))
    return dense(shape, Tag(order, blocks))
