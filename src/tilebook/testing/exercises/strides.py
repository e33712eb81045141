"""Exercises of the chapter on strides and cache lines."""

from collections.abc import Iterator
from itertools import permutations, product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilebook.testing.exercises import Case, Exercise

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


EXERCISES = (
    Exercise(dense_strides, _orders),
    Exercise(lines_touched, _walks),
    Exercise(same_places, _pairs_of_strides),
    Exercise(read_view, _views),
)
