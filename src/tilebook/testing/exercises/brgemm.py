"""Exercises of the chapter on brgemm and low precision."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from tilebook.testing.exercises import Case, Exercise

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


EXERCISES = (
    Exercise(pack_vnni, _weights),
    Exercise(safe_weight, _sources),
    Exercise(both_zero_points, _quantized),
    Exercise(signed_source, _signed),
)
