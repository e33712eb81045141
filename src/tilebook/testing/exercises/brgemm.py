"""Exercises of the chapter on brgemm and low precision."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from tilebook.api.brgemm import brgemm
from tilebook.api.tensor import Tensor
from tilebook.testing.exercises import Case, Exercise, Sprint

Floats = NDArray[np.float32]
Signed = NDArray[np.int8]
Unsigned = NDArray[np.uint8]
Sums = NDArray[np.int32]


def pack_vnni(w: Signed, group: int) -> Signed:
    depth, columns = w.shape
    packed = np.zeros((-(-depth // group), columns, group), np.int8)
    for k in range(depth):
        packed[k // group, :, k % group] = w[k]
    return packed


def _weights() -> Iterator[Case]:
    for depth, columns, group in product((1, 2, 4, 5, 8), (1, 2, 3), (2, 4)):
        w = np.arange(1, depth * columns + 1, dtype=np.int8)
        yield w.reshape(depth, columns), group


def safe_weight(a_top: int) -> int:
    return max(w for w in range(128) if 2 * a_top * w <= np.iinfo(np.int16).max)


def _sources() -> Iterator[Case]:
    return ((a_top,) for a_top in range(1, 256))


def both_zero_points(a: Unsigned, w: Signed, a_zero: int, w_zero: int) -> Sums:
    return (a.astype(np.int32) - a_zero) @ (w.astype(np.int32) - w_zero)


def _quantized() -> Iterator[Case]:
    random = np.random.default_rng(0)
    for m, k, a_zero, w_zero in product((1, 2), (1, 3), (0, 7, 255), (0, -3)):
        a = random.integers(0, 256, (m, k), np.uint8)
        yield a, random.integers(-128, 128, (k, m), np.int8), a_zero, w_zero


def signed_source(a: Signed, w: Signed) -> Sums:
    return a.astype(np.int32) @ w.astype(np.int32)


def _signed() -> Iterator[Case]:
    for k, first in product((1, 2, 4), (-128, -1, 0, 100)):
        a = np.arange(first, first + 2 * k, dtype=np.int8).reshape(2, k)
        yield a, np.arange(3, 3 + 2 * k, dtype=np.int8).reshape(k, 2)


def pruned_product(a: Floats, blocks: Floats, starts: tuple[int, ...]) -> Floats:
    _, depth, columns = blocks.shape
    b = np.zeros((a.shape[1], columns), np.float32)
    for block, start in zip(blocks, starts, strict=True):
        b[start : start + depth] = block
    return a @ b


def _pruned(m: int, n: int, k: int, depth: int, starts: tuple[int, ...]) -> Case:
    random = np.random.default_rng(0)
    shapes = (m, k), (len(starts), depth, n)
    a, blocks = (random.integers(-4, 5, shape).astype(np.float32) for shape in shapes)
    return a, blocks, starts


def _prunings() -> Iterator[Case]:
    for starts in (0,), (9,), (1, 8), (0, 4, 9):
        yield _pruned(2, 3, 13, 4, starts)
    yield _pruned(13, 70, 13, 3, (2, 10))  # whole tiles, and then tails


def _by_brgemm(a: Floats, blocks: Floats, starts: tuple[int, ...]) -> Tensor:
    return brgemm([a[:, k : k + blocks.shape[1]] for k in starts], blocks)


def _wide_pruning() -> Case:
    return _pruned(768, 256, 1024, 64, (0, 192, 704, 960))


EXERCISES = (
    Exercise(pack_vnni, _weights),
    Exercise(safe_weight, _sources),
    Exercise(both_zero_points, _quantized),
    Exercise(signed_source, _signed),
    Exercise(
        pruned_product,
        _prunings,
        Sprint(_wide_pruning, flops=2 * 768 * 256 * 4 * 64, library=_by_brgemm),
        forbids_matmul=True,
    ),
)
