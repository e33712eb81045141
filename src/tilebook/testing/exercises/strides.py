"""Exercises of the chapter on strides and cache lines."""

from collections.abc import Iterator
from itertools import permutations, product
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from tilebook.testing.exercises import Case, Exercise, Sprint

Ints = tuple[int, ...]


def dense_strides(shape: Ints, order: Ints) -> Ints:
    return tuple(
        prod(shape[faster] for faster in order[order.index(axis) + 1 :])
        for axis in range(len(shape))
    )


def _orders() -> Iterator[Case]:
    # No size is 1, whose stride could be anything, and no two sizes are equal.
    for rank in (1, 2, 3, 4):
        for order in permutations(range(rank)):
            yield (2, 3, 4, 5)[:rank], order
            yield (7, 5, 3, 2)[:rank], order


def lines_touched(start: int, count: int, stride: int) -> int:
    return len({(start + i * stride) // 16 for i in range(count)})


def _walks() -> Iterator[Case]:
    return product((0, 1, 15, 20), (0, 1, 2, 5, 16, 17, 40), (0, 1, 2, 3, 16, 17, 50))


def same_places(shape: Ints, a: Ints, b: Ints) -> bool:
    return all(np.dot(at, a) == np.dot(at, b) for at in np.ndindex(shape))


def _pairs_of_strides() -> Iterator[Case]:
    for shape in product((1, 2, 3), repeat=3):
        strides = sorted({dense_strides(shape, o) for o in permutations(range(3))})
        for a, b in product(strides, repeat=2):
            yield shape, a, b


def read_view(
    buffer: NDArray[Any], start: int, shape: Ints, strides: Ints
) -> NDArray[Any]:
    rows, columns = np.indices(shape)
    return np.asarray(buffer[start + rows * strides[0] + columns * strides[1]])


def _views() -> Iterator[Case]:
    for rows, columns in product((1, 2, 3), repeat=2):
        dense, transposed, cropped = (columns, 1), (1, rows), (columns + 1, 1)
        stepped, mirrored, repeated = (2 * columns, 2), (columns, -1), (0, 1)
        for strides in (dense, transposed, cropped, stepped, mirrored, repeated):
            start = columns - 1 if strides == mirrored else 0
            last = (rows - 1) * strides[0] + (columns - 1) * abs(strides[1])
            yield np.arange(10, 13 + last), start, (rows, columns), strides


def flip_axis(
    src: NDArray[Any], dst: NDArray[Any], shape: Ints, strides: Ints, axis: int
) -> NDArray[Any]:
    in_bytes = [stride * src.itemsize for stride in strides]
    source, target = (as_strided(buffer, shape, in_bytes) for buffer in (src, dst))
    target[...] = np.flip(source, axis)
    return dst


def _flip(shape: Ints, order: Ints, axis: int) -> Case:
    src = np.arange(1, prod(shape) + 1, dtype=np.float32)
    return src, np.full_like(src, np.nan), shape, dense_strides(shape, order), axis


def _flips() -> Iterator[Case]:
    for shape in [(1, 2, 3, 1), (2, 3, 4, 5)]:
        for order, axis in product(permutations(range(4)), range(4)):
            yield _flip(shape, order, axis)


_IMAGES = (2, 3, 120, 160)
_UPSIDE_DOWN = Sprint(lambda: _flip(_IMAGES, (0, 2, 3, 1), 2), bytes=8 * prod(_IMAGES))


EXERCISES = (
    Exercise(dense_strides, _orders),
    Exercise(lines_touched, _walks),
    Exercise(same_places, _pairs_of_strides),
    Exercise(read_view, _views),
    Exercise(flip_axis, _flips, _UPSIDE_DOWN),
)
