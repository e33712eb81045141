"""A move reads some sources, runs the epilogue, and writes the destination.

Reorder, concat, shuffle and binary are all moves. Wherever a tuple has an entry for
each operand, the destination's comes first, then those of the epilogue's sources.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tilebook.core import dtypes
from tilebook.core.chain import MAX_POST_OPS
from tilebook.core.layout import Digit
from tilebook.lowering.epilogue import Epilogue, elementwise_epilogue
from tilebook.problems import Problem
from tilebook.problems.concat import Concat
from tilebook.problems.shuffle import Shuffle

# The destination, its old self, a, b or a bias, c, and the post-ops'; and their tables.
MAX_OPERANDS = 4 * (5 + MAX_POST_OPS)


class Axis(NamedTuple):
    """Step i, for 0 <= i < size, takes each operand's index `starts[k] + i`. The
    `padding` indices after those take zero bytes. With several `groups`, the operands
    that are not `unshuffled` count i as `i % groups * (size // groups) + i // groups`.
    """

    digits: tuple[tuple[Digit, ...], ...]  # of each operand
    starts: tuple[int, ...]
    size: int
    padding: int = 0
    groups: int = 1
    unshuffled: tuple[int, ...] = (0,)  # the destination and its tables

    @property
    def start(self) -> int:
        """The destination's."""
        return self.starts[0]


class Move(NamedTuple):
    """Offsets and strides count the epilogue's words, from the start of a buffer."""

    buffers: tuple[int, ...]  # which of the call's buffers each operand lies in
    origins: tuple[int, ...]  # each one's offset of index (0, 0, ...)
    axes: tuple[Axis, ...]  # one or more, and none is empty
    epilogue: Epilogue


def elementwise_moves(problem: Problem) -> list[Move]:
    """For reorder and binary: one move, or none if the result is empty."""
    return _move(problem, range(len(problem.srcs)))


def shuffle_moves(problem: Shuffle) -> list[Move]:
    size = problem.dst.layout.shape[problem.axis]
    groups = 1 if problem.groups == size else problem.groups
    return _move(problem, [0], problem.axis, size=size, groups=groups)


def concat_moves(problem: Concat) -> list[Move]:
    """One move for each input that is not empty. No two write the same element.

    >>> import numpy as np
    >>> from tilebook.core.layout import Layout
    >>> from tilebook.core.spec import Spec
    >>> from tilebook.problems.concat import describe
    >>> srcs = [Spec(Layout((2, n)), np.dtype("f4")) for n in (3, 0, 5)]
    >>> moves = concat_moves(describe(srcs, None, 1, None, None))
    >>> [(move.buffers, move.axes[1].start, move.axes[1].size) for move in moves]
    [((0, 1), 0, 3), ((0, 3), 3, 5)]
    """
    axis = problem.axis
    return [
        move
        for k, (src, start) in enumerate(zip(problem.srcs, problem.starts, strict=True))
        for move in _move(problem, [k], axis, start=start, size=src.layout.shape[axis])
    ]


def _move(
    problem: Problem,
    inputs: Sequence[int],
    axis: int | None = None,
    *,
    start: int = 0,
    size: int = 1,
    groups: int = 1,
) -> list[Move]:
    """The move of some inputs. The keywords describe `axis`; the others are whole."""
    dst = problem.dst.layout
    if not (dst.span and size):
        return []
    steps, operands = elementwise_epilogue(problem, inputs)
    of_result = tuple(k for k, x in enumerate(operands) if x.owner == 0)
    # A wide element, such as a complex number, is a last axis of several words.
    words = dtypes.bits(problem.dst.dtype) // steps.bits[0]
    axes = []
    for a, (whole, padded) in enumerate(zip(dst.shape, dst.padded_shape, strict=True)):
        first, count, shuffled = (start, size, groups) if a == axis else (0, whole, 1)
        digits = tuple(x.digits(a - len(dst.shape), count, words) for x in operands)
        starts = tuple(first * (x.owner == 0) for x in operands)
        padding = padded - whole if first + count == whole else 0
        axes.append(Axis(digits, starts, count, padding, shuffled, of_result))
    if words > 1 or not axes:
        digits = ((Digit(1, words, 1),),) * len(operands)
        axes.append(Axis(digits, (0,) * len(operands), words))
    origins = tuple(x.origin * words for x in operands)
    return [Move(tuple(x.buffer for x in operands), origins, tuple(axes), steps)]
