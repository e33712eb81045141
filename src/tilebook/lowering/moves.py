"""Reorder, concat and shuffle are all moves: a source copied into a destination."""

from typing import NamedTuple

from tilebook.core import dtypes
from tilebook.core.layout import Digit
from tilebook.core.spec import Spec
from tilebook.lowering.epilogue import Epilogue, epilogue
from tilebook.problems.concat import Concat
from tilebook.problems.reorder import Reorder
from tilebook.problems.shuffle import Shuffle


class Axis(NamedTuple):
    """For 0 <= i < size, the destination's index `start + i` takes the source's
    index `i % groups * (size // groups) + i // groups`, which is i for one group.
    The `padding` indices after those take zero bytes."""

    src: tuple[Digit, ...]
    dst: tuple[Digit, ...]
    size: int
    padding: int = 0
    start: int = 0
    groups: int = 1


class Move(NamedTuple):
    """Offsets and strides count the epilogue's words, from the start of a buffer."""

    source: int  # which of the problem's inputs is read
    src_origin: int  # the offset of index (0, 0, ...)
    dst_origin: int
    axes: tuple[Axis, ...]  # one or more, and none is empty
    epilogue: Epilogue


def reorder_moves(problem: Reorder) -> list[Move]:
    return _move(problem.src, problem.dst)


def shuffle_moves(problem: Shuffle) -> list[Move]:
    unchanged = problem.groups == problem.src.layout.shape[problem.axis]
    groups = 1 if unchanged else problem.groups
    return _move(problem.src, problem.dst, axis=problem.axis, groups=groups)


def concat_moves(problem: Concat) -> list[Move]:
    """One move for each input that is not empty. No two write the same element."""
    places = enumerate(zip(problem.srcs, problem.starts, strict=True))
    return [
        move
        for source, (src, start) in places
        for move in _move(src, problem.dst, source, problem.axis, start)
    ]


def _move(
    src: Spec,
    dst: Spec,
    source: int = 0,
    axis: int = -1,
    start: int = 0,
    groups: int = 1,
) -> list[Move]:
    if not src.layout.span:
        return []
    steps = epilogue(src.dtype, dst.dtype)
    # A wide element, such as a complex number, is a last axis of several words.
    words = dtypes.bits(src.dtype) // steps.src_bits
    axes = []
    for a, size in enumerate(src.layout.shape):
        first, shuffled = (start, groups) if a == axis else (0, 1)
        last = first + size == dst.layout.shape[a]
        padding = dst.layout.padded_shape[a] - dst.layout.shape[a] if last else 0
        digits = _digits(src, a, words), _digits(dst, a, words)
        axes.append(Axis(*digits, size, padding, first, shuffled))
    if words > 1 or not axes:
        axes.append(Axis((Digit(1, words, 1),), (Digit(1, words, 1),), words))
    origins = [(spec.skip + spec.layout._origin) * words for spec in (src, dst)]
    return [Move(source, origins[0], origins[1], tuple(axes), steps)]


def _digits(spec: Spec, axis: int, words: int) -> tuple[Digit, ...]:
    return tuple(
        Digit(place, extent, stride * words)
        for place, extent, stride in spec.layout._digits[axis]
    )
