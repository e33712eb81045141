"""Exercises of the chapter on matmul."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import product

import numpy as np
from numpy.typing import NDArray

from tilebook.api.matmul import matmul
from tilebook.api.post_ops import Binary
from tilebook.api.tensor import Tensor
from tilebook.testing.exercises import Case, Exercise, Sprint

Floats = NDArray[np.float32]


def rows_for_peak(gflops: int, gb_per_s: int, bits: int) -> int:
    rows = 1
    while Fraction(2 * rows, gflops) < Fraction(bits, 8 * gb_per_s):
        rows += 1
    return rows


def _machines() -> Iterator[Case]:
    yield from product((10, 90, 200), (5, 12, 40), (32, 8, 4))


def best_tile(registers: int) -> tuple[int, int]:
    tiles = [
        (rows, vectors)
        for vectors, rows in product(range(1, registers), repeat=2)
        if rows * vectors + vectors + 1 <= registers
    ]
    return max(tiles, key=lambda tile: Fraction(tile[0] * tile[1], sum(tile)))


def _register_files() -> Iterator[Case]:
    return ((registers,) for registers in range(3, 33))


def pack_strips(b: Floats, width: int) -> Floats:
    depth, columns = b.shape
    packed = np.zeros((-(-columns // width), depth, width), np.float32)
    for column in range(columns):
        packed[column // width, :, column % width] = b[:, column]
    return packed


def _counting(*shape: int) -> Floats:
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


def _strips() -> Iterator[Case]:
    for depth, columns, width in product((1, 2, 3), (1, 4, 5, 8), (2, 4)):
        yield _counting(depth, columns), width


def relu_in_passes(a: Floats, b: Floats, depth: int) -> Floats:
    result: Floats = np.maximum(a @ b, np.float32(0))
    return result


def _passes() -> Iterator[Case]:
    for rows, k, depth, sign in product((1, 2), range(6), (1, 2, 4), (1, -1)):
        a = _counting(rows, k)
        a[:, ::2] *= sign
        yield a, _counting(k, rows), depth


def squared_distances(x: Floats, y: Floats) -> Floats:
    return np.array([np.square(row - y).sum(axis=1) for row in x])


def _by_matmul(x: Floats, y: Floats) -> Tensor:
    """(x - y)**2 is x**2 + y**2 - 2xy."""
    of_x, of_y = np.einsum("mk,mk->m", x, x), np.einsum("nk,nk->n", y, y)
    steps = [Binary("mul", -2), Binary("add", of_x[:, None]), Binary("add", of_y)]
    return matmul(x, y.T, post_ops=steps)


def _points(m: int, n: int, k: int) -> Case:
    random = np.random.default_rng(0)
    return tuple(random.integers(-4, 5, (r, k)).astype(np.float32) for r in (m, n))


def _clouds() -> Iterator[Case]:
    yield from (_points(*shape) for shape in product((1, 2, 7), (1, 4, 9), (1, 3, 37)))
    yield _points(29, 83, 70)  # whole tiles of any likely size, and then tails


EXERCISES = (
    Exercise(rows_for_peak, _machines),
    Exercise(best_tile, _register_files),
    Exercise(pack_strips, _strips),
    Exercise(relu_in_passes, _passes),
    Exercise(
        squared_distances,
        _clouds,
        Sprint(
            lambda: _points(64, 64, 512), flops=2 * 64 * 64 * 512, library=_by_matmul
        ),
        forbids_matmul=True,
    ),
)
