"""Exercises of the chapter on quantization."""

from collections.abc import Iterator
from itertools import product
from math import prod

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.api.quantize import quantize
from tilebook.core.granularity import Granularity
from tilebook.testing.exercises import Case, Exercise, Sprint

Ints = tuple[int, ...]
Floats = NDArray[np.float32]


def u8_zero_point(low: int, high: int) -> int:
    return int(ref.scales_for_range(low, high, np.uint8, symmetric=False)[1])


def _ranges() -> Iterator[Case]:
    yield from ((0, 0), (0, 6), (2, 5), (-5, -2), (-1, 2), (-3, 4), (-1, 6), (-9, 2))


def count_scales(shape: Ints, mask: int, groups: Ints) -> int:
    return Granularity(shape, mask=mask, groups=groups).count


def _masks_and_groups() -> Iterator[Case]:
    for shape in ((2, 3), (4, 6), (3, 4, 5)):
        for mask, groups in product(range(1 << len(shape)), ((1, 1), (2, 1), (1, 2))):
            last_two = mask >> len(shape) - 2
            if all(g == 1 or last_two >> k & 1 for k, g in enumerate(groups)):
                yield shape, mask, groups


def scale_index(index: Ints, shape: Ints, mask: int) -> int:
    sizes = [size if mask >> axis & 1 else 1 for axis, size in enumerate(shape)]
    return int(np.broadcast_to(np.arange(prod(sizes)).reshape(sizes), shape)[index])


def _masks() -> Iterator[Case]:
    for shape in ((2, 3), (3, 2, 4)):
        for index, mask in product(np.ndindex(shape), range(2 ** len(shape))):
            yield index, shape, mask


def dequantize_groups(stored: NDArray[np.int8], scales: Floats, group: int) -> Floats:
    return ref.dequantize(stored, ref.spread(scales, stored.shape, (group,)))


def _groups() -> Iterator[Case]:
    for size, group in product(range(1, 8), (1, 2, 3)):
        scales = np.float32(10) ** np.arange(-(-size // group), dtype=np.float32)
        yield np.arange(1, size + 1, dtype=np.int8), scales, group


def as_onnx(x: Floats, scale: int, zero_point: int) -> NDArray[np.int8]:
    return ref.quantize(x, np.int8, scale, zero_point, "onnx")


def _ties() -> Iterator[Case]:
    steps = (0.25, 0.5, 1.5, 3.5, -0.5, 300, -300)
    for step, scale, zero_point in product(steps, (1, 41), (0, 1, -3)):
        yield np.array([step * scale], np.float32), scale, zero_point


def s8_by_column(w: Floats) -> NDArray[np.int8]:
    scales = np.maximum(abs(w).max(axis=0) / 127, np.finfo(np.float32).tiny)
    return ref.quantize(w, np.int8, scales)


def _weights(rows: int, columns: int) -> Floats:
    w = np.random.default_rng(0).standard_normal((rows, columns), np.float32)
    w *= np.arange(1, columns + 1, dtype=np.float32)
    return w


def _columns() -> Iterator[Case]:
    for rows, columns, last in product((1, 2, 5), (1, 3, 17, 83), (1, 0, 1e-38)):
        w = _weights(rows, columns)
        w[:, -1] *= np.float32(last)
        yield (w,)


_MATRIX = Sprint(
    lambda: (_weights(512, 512),),
    bytes=5 * 512**2,
    library=lambda w: quantize(w, "s8", axis=1),
)


EXERCISES = (
    Exercise(u8_zero_point, _ranges),
    Exercise(count_scales, _masks_and_groups),
    Exercise(scale_index, _masks),
    Exercise(dequantize_groups, _groups),
    Exercise(as_onnx, _ties),
    Exercise(s8_by_column, _columns, _MATRIX),
)
