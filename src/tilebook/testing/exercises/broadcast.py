"""Exercises of the chapter on broadcast masks."""

from collections.abc import Iterator
from itertools import product, starmap
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilebook.api.binary import binary
from tilebook.testing.exercises import Case, Exercise, Sprint

Ints = tuple[int, ...]


def broadcast_strides(shape: Ints, operand_shape: Ints) -> Ints:
    return np.broadcast_to(np.empty(operand_shape, np.uint8), shape).strides


def _operand_shapes() -> Iterator[Case]:
    # The result has no size of 1, whose stride could be anything.
    for shape in ((3,), (2, 3), (2, 3, 4), (5, 4, 3, 2)):
        for missing in range(len(shape)):
            for operand_shape in product(*((1, size) for size in shape[missing:])):
                yield shape, operand_shape


def divide_s8(a: NDArray[np.int8], b: NDArray[np.int8]) -> NDArray[np.int8]:
    quotient = a.astype(np.float32) / b.astype(np.float32)
    return np.asarray(np.rint(quotient).clip(-128, 127), np.int8)


def _divisions() -> Iterator[Case]:
    for a, b in product((6, 7, 5, -5, -7, 127, -128), (2, 3, 1, -1)):
        yield np.array([a], np.int8), np.array([b], np.int8)
    yield np.arange(-8, 8, dtype=np.int8), np.array([4], np.int8)


def add_operand(x: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(x + b)


def _addends() -> Iterator[Case]:
    for rows, columns in product((1, 2, 3), repeat=2):
        for shape in sorted(set(product((1, rows), (1, columns)))):
            x = np.arange(1, 1 + rows * columns).reshape(rows, columns)
            yield x, 10 * np.arange(1, 1 + prod(shape)).reshape(shape)


def white_balance(
    x: NDArray[Any], gains: NDArray[Any], out: NDArray[Any]
) -> NDArray[Any]:
    out[...] = x * gains
    return out


def _image(pixels: int, channels: int) -> Case:
    x = np.arange(1, pixels * channels + 1, dtype=np.float32).reshape(pixels, channels)
    return x, np.arange(2, channels + 2, dtype=np.float32), np.full_like(x, np.nan)


def _images() -> Iterator[Case]:
    return starmap(_image, product((1, 2, 17, 300), (1, 2, 3, 4, 5)))


_PHOTOGRAPH = Sprint(
    lambda: _image(200 * 300, 3),
    bytes=8 * 200 * 300 * 3,
    library=lambda x, gains, out: binary("mul", x, gains, out=out),
)


EXERCISES = (
    Exercise(broadcast_strides, _operand_shapes),
    Exercise(divide_s8, _divisions),
    Exercise(add_operand, _addends),
    Exercise(white_balance, _images, _PHOTOGRAPH),
)
