"""Shuffle: interleave equal runs of one axis."""

from dataclasses import dataclass
from typing import Any

from tilebook.core import dtypes
from tilebook.core.arguments import axis_of, flag, integer
from tilebook.core.layout import dense_like
from tilebook.core.spec import Spec
from tilebook.problems import Problem
from tilebook.problems.result import result_spec

_MEANINGS = (
    "groups is how many groups there are, as in PyTorch; group_size is how many "
    "elements each one holds, as in oneDNN. On 6 channels, groups=2 is group_size=3."
)


@dataclass(frozen=True)
class Shuffle(Problem):
    """Always forward: backward is forward with the two numbers swapped."""

    primitive = "shuffle"
    axis: int
    groups: int


def describe(
    srcs: tuple[Spec, ...],
    out: Spec | None,
    axis: Any,
    groups: Any,
    group_size: Any,
    backward: Any,
) -> Shuffle:
    (src,) = srcs
    shape = src.layout.shape
    axis = axis_of(shape, axis)
    if (groups is None) == (group_size is None):
        given = f"both groups={groups} and group_size={group_size}"
        raise ValueError(
            "shuffle needs exactly one of groups and group_size, but got "
            f"{'neither' if groups is None else given}. {_MEANINGS}"
        )
    backward = flag(backward, "backward")
    argument = "group_size" if groups is None else "groups"
    number = integer(group_size if groups is None else groups, argument)
    if number < 1 or shape[axis] % number:
        raise ValueError(
            f"{argument}={number} does not divide axis {axis} of shape {shape}. "
            f"Pass a positive divisor of {shape[axis]}. {_MEANINGS}"
        )
    dst = result_spec(
        shape,
        None,
        None,
        out,
        default_layout=lambda: dense_like(src.layout),
        default_dtype=lambda: src.dtype,
    )
    if src.scaling or dst.scaling:
        dtypes.check_conversion(src.dtype, dst.dtype)
    elif dst.dtype != src.dtype:
        raise ValueError(
            f"out holds {dtypes.name(dst.dtype)}, but x holds {dtypes.name(src.dtype)}"
            " and shuffle keeps the type. Pass an out of that type, or convert "
            "with tb.reorder."
        )
    if (groups is None) != backward or not shape[axis]:
        number = max(shape[axis] // number, 1)
    return Shuffle(srcs, dst, axis, number)
