"""Attention's operands as its kernels find them: by strides alone.

The kernels count heads as k and v do, through all the axes of the batch. The heads of q
that share one are its *members*. An operand that strides cannot describe is copied.
"""

from dataclasses import replace
from functools import lru_cache
from itertools import repeat
from operator import gt, mul
from typing import NamedTuple

import numpy as np

from tilebook.core import dtypes
from tilebook.core.layout import Layout
from tilebook.core.spec import Spec
from tilebook.lowering import Declined
from tilebook.problems.attention import Attention

NAMES = "out", "q", "k", "v", "mask"  # in the order of a call's buffers
OUT, Q, K, V, MASK, K_SCALES, V_SCALES = range(7)
FLOATS = "f32", "bf16", "f16"
SCALE_GROUP = 16  # features that share a scale, or a multiple: no vector has two scales
_TYPES = {dtypes.BY_NAME[name]: name for name in (*FLOATS, "s8", "bool")}


class Access(NamedTuple):
    """Where an operand's elements lie. Offsets and strides count elements."""

    buffer: int
    origin: int
    member: int  # the stride from one member to the next
    position: int  # from one query or key to the next
    feature: int  # along the last axis, which for a mask is the keys
    group: int  # how many features share an element; above 1 only for scales
    outer: tuple[int, ...]  # a stride for each of `outer_extents`


def type_of(spec: Spec) -> str:
    return _TYPES[spec.dtype]


def outer_extents(problem: Attention) -> tuple[int, ...]:
    """The digits of a head's number, lowest first."""
    *batch, heads = problem.dst.layout.shape[:-2] or (1,)
    return heads // problem.sharing, *batch[::-1]


def accesses(problem: Attention) -> list[Access]:
    """For OUT to V_SCALES. One that the problem lacks has only zeros."""
    depth, sharing = max(len(problem.dst.layout.shape) - 2, 1), problem.sharing
    found = [_access(0, (), 0, depth, 0, 0)] * (V_SCALES + 1)
    for buffer, spec in enumerate((problem.dst, *problem.srcs)):
        members = 1 if buffer in (K, V) else sharing
        found[buffer] = _access(buffer, *_moves(spec.layout), depth, members, 1)
        if spec.scaling:
            table, features = spec.tables[0], max(spec.layout.shape[-1], 1)
            group = min(table.block[-1] or features, features)
            found[K_SCALES if buffer == K else V_SCALES] = _access(
                problem.first_table[buffer], *_moves(table.spec.layout), depth, 1, group
            )
    return found


def _moves(layout: Layout) -> tuple[tuple[int, ...], int]:
    """The strides and the origin. An axis of size 1 gets the stride 0, and that is all
    there is to broadcasting."""
    strides = tuple(map(mul, layout.strides, map(gt, layout.shape, repeat(1))))
    return strides, layout._origin if strides and min(strides) < 0 else 0


@lru_cache(maxsize=256)  # a cache's strides stay the same while it grows
def _access(
    buffer: int,
    strides: tuple[int, ...],
    origin: int,
    depth: int,
    members: int,
    group: int,
) -> Access:
    feature, position, head, *batch = strides[::-1] + (0,) * (depth + 2 - len(strides))
    outer = head * members, *batch
    return Access(buffer, origin, head, position, feature, group, outer)


def obstacle(spec: Spec, operand: int) -> str | None:
    """Why a kernel cannot use this operand where it lies."""
    layout, name = spec.layout, _TYPES.get(spec.dtype)
    if layout.inner_blocks:
        return "its layout has blocks"
    if operand != MASK and layout.shape[-1] > 1 and layout.strides[-1] != 1:
        return "its features are not neighbours in memory"
    if not spec.scaling:
        return None if name and name != "s8" else f"it holds {dtypes.name(spec.dtype)}"
    if operand not in (K, V) or name != "s8":
        return "it has scales, and only keys and values of s8 are read with theirs"
    if spec.has_offset:
        return "it has offsets"
    scales, *zero_points = spec.tables
    if (
        zero_points
        or scales.spec.dtype != np.float32
        or scales.spec.layout.inner_blocks
    ):
        return "it has zero points, or scales that are not plain f32"
    *others, last = (
        size if scales.varies(axis) else None for axis, size in enumerate(scales.block)
    )
    if (last or 0) % SCALE_GROUP or any(size not in (1, None) for size in others):
        return (
            f"its scales are not for whole rows, or multiples of {SCALE_GROUP} features"
        )
    return None


def decline_obstacles(problem: Attention) -> None:
    for operand, spec in enumerate((problem.dst, *problem.srcs)):
        if reason := obstacle(spec, operand):
            raise Declined(f"{NAMES[operand]} needs a copy: {reason}")


def without_obstacles(problem: Attention) -> Attention:
    """The same problem, with a plain copy in place of each operand that needs one."""

    def usable(operand: int, spec: Spec) -> Spec:
        if not obstacle(spec, operand):
            return spec
        dtype = spec.dtype if spec.dtype == np.bool_ else dtypes.BY_NAME["f32"]
        return Spec(Layout(spec.layout.shape), dtype)

    dst, *srcs = map(usable, range(len(NAMES)), (problem.dst, *problem.srcs))
    return replace(problem, dst=dst, srcs=tuple(srcs))
