"""A move reads some sources, runs the epilogue, and writes the destination.

Reorder, concat, shuffle and binary are all moves. Wherever a tuple has an entry for
each operand, the destination's comes first, then those of the epilogue's sources.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tilebook.core import dtypes
from tilebook.core.chain import MAX_POST_OPS
from tilebook.core.layout import Digit, Layout
from tilebook.lowering.epilogue import Epilogue, epilogue
from tilebook.problems import Problem
from tilebook.problems.concat import Concat
from tilebook.problems.shuffle import Shuffle

MAX_OPERANDS = 3 + MAX_POST_OPS  # the destination, a, b, and one for each post-op


class Axis(NamedTuple):
    """For 0 <= i < size, the destination's index `start + i` takes each source's
    index `i % groups * (size // groups) + i // groups`, which is i for one group.
    The `padding` indices after those take zero bytes."""

    digits: tuple[tuple[Digit, ...], ...]  # of each operand
    size: int
    padding: int = 0
    start: int = 0
    groups: int = 1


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
    """One move for each input that is not empty. No two write the same element."""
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
    dst, specs = problem.dst.layout, [problem.dst, *(problem.srcs[k] for k in inputs)]
    if not (dst.span and size):
        return []
    steps = epilogue([s.dtype for s in specs[1:]], problem.dst.dtype, problem.chain)
    buffers = (0, *(1 + k for k in inputs))
    if len(steps.sources) > len(inputs):
        buffers, specs = (*buffers, 0), [*specs, problem.dst]
    # A wide element, such as a complex number, is a last axis of several words.
    words = dtypes.bits(problem.dst.dtype) // steps.bits[0]
    axes = []
    for a, (whole, padded) in enumerate(zip(dst.shape, dst.padded_shape, strict=True)):
        first, count, shuffled = (start, size, groups) if a == axis else (0, whole, 1)
        from_end = a - len(dst.shape)
        digits = tuple(_digits(spec.layout, from_end, count, words) for spec in specs)
        padding = padded - whole if first + count == whole else 0
        axes.append(Axis(digits, count, padding, first, shuffled))
    if words > 1 or not axes:
        axes.append(Axis(((Digit(1, words, 1),),) * len(specs), words))
    origins = tuple((spec.skip + spec.layout._origin) * words for spec in specs)
    return [Move(buffers, origins, tuple(axes), steps)]


def _digits(layout: Layout, from_end: int, size: int, words: int) -> tuple[Digit, ...]:
    # This is all there is to broadcasting: along an axis that it lacks, an operand
    # has stride 0.
    if -from_end > len(layout.shape) or layout.shape[from_end] < size:
        return (Digit(1, size, 0),)
    return tuple(d._replace(stride=d.stride * words) for d in layout._digits[from_end])
