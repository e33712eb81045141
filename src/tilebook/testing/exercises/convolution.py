"""Exercises of the chapter on convolution. All are along one axis."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.api.brgemm import brgemm
from tilebook.testing.exercises import Case, Exercise, Sprint


def count_outputs(
    size: int, taps: int, stride: int, padding: int, dilation: int
) -> int:
    x, w = np.ones((1, 1, size), int), np.ones((1, 1, taps), int)
    return int(ref.conv(x, w, [stride], [(padding, padding)], [dilation]).size)


def _windows() -> Iterator[Case]:
    for case in product((1, 4, 7, 8), (1, 2, 3), (1, 2, 3), (0, 1), (1, 2)):
        size, taps, _, padding, dilation = case
        if (taps - 1) * dilation < size + 2 * padding:
            yield case


def taps_inside(start: int, size: int, taps: int, dilation: int) -> tuple[int, int]:
    inside = [t for t in range(taps) if 0 <= start + t * dilation < size]
    return inside[0], inside[-1] + 1


def _borders() -> Iterator[Case]:
    for case in product(range(-4, 5), (1, 4, 5), (1, 3, 4), (1, 2, 3)):
        start, size, taps, dilation = case
        if any(0 <= start + t * dilation < size for t in range(taps)):
            yield case


def conv_by_taps(x: NDArray[Any], w: NDArray[Any], stride: int) -> NDArray[Any]:
    return ref.conv(x.T[np.newaxis], w.T, [stride], [(0, 0)], [1]).squeeze(0).T


def _filters() -> Iterator[Case]:
    random = np.random.default_rng(0)
    for size, taps, channels, stride in product((3, 4, 7), (1, 2, 3), (1, 2), (1, 2)):
        x = random.integers(-3, 4, (size, channels), np.int32)
        yield x, random.integers(-3, 4, (taps, channels, 2), np.int32), stride


def centred_conv(
    stored: NDArray[np.uint8], zero_point: int, w: NDArray[np.int8]
) -> NDArray[Any]:
    x = stored.astype(np.int32).reshape(1, 1, -1) - zero_point
    return ref.conv(x, w.reshape(1, 1, -1), [1], [(1, 1)], [1]).ravel()


def _zero_points() -> Iterator[Case]:
    rows = [11, 12, 13], [9, 10, 11, 12], [0, 255, 128, 3, 200]
    for row, zero_point, w in product(rows, (0, 10, 255), ([1, 1, 1], [-128, 2, 127])):
        yield np.array(row, np.uint8), zero_point, np.array(w, np.int8)


def transposed_conv(x: NDArray[Any], w: NDArray[Any]) -> NDArray[Any]:
    y = np.zeros((2 * len(x) + 2, w.shape[2]), np.float32)
    for tap in range(4):
        y[tap::2][: len(x)] += x @ w[tap]
    return y


def _signal(pixels: int, channels: int, outputs: int) -> Case:
    random = np.random.default_rng(0)
    shapes = (pixels, channels), (4, channels, outputs)
    return tuple(random.integers(-4, 5, shape).astype(np.float32) for shape in shapes)


def _signals() -> Iterator[Case]:
    yield from (
        _signal(1, 4, 3),
        _signal(6, 2, 16),
        _signal(7, 8, 3),
        _signal(13, 3, 70),
    )


def _by_brgemm(x: NDArray[Any], w: NDArray[Any]) -> NDArray[Any]:
    """Even rows get taps 0 and 2, and odd rows 1 and 3."""
    wider = np.zeros((len(x) + 2, x.shape[1]), np.float32)
    wider[1:-1] = x
    y = np.empty((2 * len(x) + 2, w.shape[2]), np.float32)
    for odd in (0, 1):
        brgemm([wider[1:], wider[:-1]], w[odd::2], out=y[odd::2])
    return y


EXERCISES = (
    Exercise(count_outputs, _windows),
    Exercise(taps_inside, _borders),
    Exercise(conv_by_taps, _filters),
    Exercise(centred_conv, _zero_points),
    Exercise(
        transposed_conv,
        _signals,
        Sprint(
            lambda: _signal(1535, 128, 64),
            flops=2 * 1535 * 4 * 128 * 64,
            library=_by_brgemm,
        ),
        forbids_matmul=True,
    ),
)
