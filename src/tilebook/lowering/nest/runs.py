"""Concat's fast path: one contiguous run for each outer index and input."""

from math import prod
from typing import NamedTuple

from tilebook.core import dtypes
from tilebook.core.layout import Layout, block_counts, block_size, order_of
from tilebook.core.tags import LETTERS
from tilebook.lowering import Declined
from tilebook.lowering.nest.loops import Nest, padding_nests
from tilebook.lowering.nest.moves import elementwise_moves
from tilebook.problems.concat import Concat
from tilebook.problems.reorder import Reorder

MAX_RANK = 6
TYPES = ("f32", "bf16", "f16", "s32", "s8", "u8")


class Run(NamedTuple):
    """What one input gives at each outer index. Everything counts elements."""

    source: int
    src: int
    dst: int
    length: int
    src_strides: tuple[int, ...]  # one for each outer loop


class Runs(NamedTuple):
    extents: tuple[int, ...]  # of the outer loops, outermost first; 1 to 5
    dst_strides: tuple[int, ...]
    runs: tuple[Run, ...]  # none for an empty input
    padding: tuple[Nest, ...]  # to zero afterwards, since runs copy the inputs' padding


def runs(problem: Concat) -> Runs:
    """The runs, or `Declined` with the first of oneDNN's conditions that fails.

    >>> import numpy as np
    >>> from tilebook.core.spec import Spec
    >>> from tilebook.problems.concat import describe
    >>> srcs = [Spec(Layout((2, n)), np.dtype("f4")) for n in (3, 5)]
    >>> print(*runs(describe(srcs, None, 1, None, None)).runs, sep="\\n")
    Run(source=0, src=0, dst=0, length=3, src_strides=(3,))
    Run(source=1, src=0, dst=3, length=5, src_strides=(5,))
    """
    dst, axis = problem.dst.layout, problem.axis
    counts = block_counts(dst.shape, dst.inner_blocks)
    order = order_of(dst.strides, counts)
    outer, inner = order[: order.index(axis)], order[order.index(axis) :]
    _check_types(problem)
    _check_blocks(problem)
    _check_strides(problem, inner)
    loops = _merged(problem, [(a, counts[a]) for a in outer if counts[a] > 1])
    outer = tuple(a for a, _ in loops)
    block, step = block_size(dst.inner_blocks, axis), dst.strides[axis]
    found = [
        Run(
            source,
            src.layout._origin,
            dst._origin + start // block * step,
            -(-src.layout.shape[axis] // block) * step,
            tuple(src.layout.strides[a] for a in outer),
        )
        for source, (src, start) in enumerate(
            zip(problem.srcs, problem.starts, strict=True)
        )
        if src.layout.span
    ]
    whole = elementwise_moves(Reorder((problem.dst,), problem.dst))
    return Runs(
        tuple(extent for _, extent in loops),
        tuple(dst.strides[a] for a in outer),
        tuple(found),
        tuple(nest for move in whole for nest in padding_nests(move)),
    )


def _merged(problem: Concat, loops: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """(axis, extent) of the outer loops, joined where all tensors' strides chain."""
    layouts = [x.layout for x in (problem.dst, *problem.srcs) if x.layout.span]
    merged: list[tuple[int, int]] = []
    for axis, extent in loops:
        if merged and all(
            x.strides[merged[-1][0]] == extent * x.strides[axis] for x in layouts
        ):
            extent *= merged.pop()[1]
        merged.append((axis, extent))
    return merged or [(problem.axis, 1)]


def _check_types(problem: Concat) -> None:
    rank, name = len(problem.dst.layout.shape), dtypes.name(problem.dst.dtype)
    if rank > MAX_RANK:
        raise Declined(f"the tensors have {rank} axes, and it takes {MAX_RANK} at most")
    if any(spec.scaling for spec in problem.specs):
        raise Declined("a plain copy cannot apply scales")
    for number, src in enumerate(problem.srcs):
        if src.dtype != problem.dst.dtype:
            raise Declined(
                f"input {number} has the type {dtypes.name(src.dtype)} and the result "
                f"{name}, and a plain copy cannot convert"
            )
    if name not in TYPES:
        raise Declined(f"the type {name} is not one of {', '.join(TYPES)}")


def _check_blocks(problem: Concat) -> None:
    dst = problem.dst.layout
    for number, src in enumerate(problem.srcs):
        if src.layout.inner_blocks != dst.inner_blocks:
            raise Declined(
                f"input {number} has {_blocks(src.layout)}, "
                f"but the result has {_blocks(dst)}"
            )
    block = block_size(dst.inner_blocks, problem.axis)
    for number, start in enumerate(problem.starts):
        if start % block:
            raise Declined(
                f"input {number} starts at index {start} of axis {problem.axis}, "
                f"in the middle of a block of {block}"
            )


def _check_strides(problem: Concat, inner: tuple[int, ...]) -> None:
    dst = problem.dst.layout
    counts = block_counts(dst.shape, dst.inner_blocks)
    dense = prod(size for _, size in dst.inner_blocks)
    for a in reversed(inner):
        if dst.strides[a] != dense and (counts[a] > 1 or a == problem.axis):
            raise Declined(
                f"the result is not dense from axis {problem.axis} inward: "
                f"axis {a} has the stride {dst.strides[a]}, not {dense}"
            )
        dense *= max(counts[a], 1)
    for number, src in enumerate(problem.srcs):
        for a in inner:
            if src.layout.strides[a] != dst.strides[a]:
                raise Declined(
                    f"input {number} has the stride {src.layout.strides[a]} on axis "
                    f"{a} where the result has {dst.strides[a]}, so from axis "
                    f"{problem.axis} inward their elements lie differently"
                )


def _blocks(layout: Layout) -> str:
    text = "".join(f"{size}{LETTERS[a]}" for a, size in layout.inner_blocks)
    return f"the inner blocks {text}" if text else "no inner blocks"
