"""Exercises of the chapter that runs an image classifier."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.api.pool import pool
from tilebook.core.quant import Quant
from tilebook.testing.exercises import Case, Exercise, Sprint

Bytes = NDArray[np.uint8]


def fewest_reorders(layers: str) -> int:
    return sum(a != b for a, b in pairwise(f"f{layers.replace('-', '')}f"))


def _networks() -> Iterator[Case]:
    for length in range(1, 5):
        yield from (("".join(layers),) for layers in product("fl-", repeat=length))


def fold_input(
    w: NDArray[Any], bias: NDArray[Any], mean: NDArray[Any], deviation: NDArray[Any]
) -> NDArray[Any]:
    # An affine map is known by what it makes of zero and of each unit vector.
    probes = np.vstack([np.eye(len(mean)), np.zeros(len(mean))])
    *units, origin = (probes - mean) / deviation @ w + bias
    return np.vstack([np.array(units) - origin, origin])


def _first_layers() -> Iterator[Case]:
    random = np.random.default_rng(0)
    for channels, outputs in product((1, 2, 3), repeat=2):
        w, bias = random.integers(1, 5, (channels, outputs)), np.arange(outputs)
        deviation = 2.0 ** np.arange(1, channels + 1)  # so that nothing is rounded
        yield w, bias, random.integers(1, 9, channels), deviation


def pool_stored(stored: NDArray[np.int8]) -> NDArray[np.int8]:
    centres = range(0, len(stored), 2)
    return np.array([stored[max(i - 1, 0) : i + 2].max() for i in centres])


def _rows() -> Iterator[Case]:
    random = np.random.default_rng(0)
    for size, (low, high) in product(range(1, 8), ((0, 9), (-128, -120), (-9, 9))):
        yield (random.integers(low, high, size, np.int8),)


def end_of_block(
    y: NDArray[np.float32], shortcut: Bytes, scale: float, zero_point: int
) -> Bytes:
    total = y + ref.dequantize(shortcut, scale, zero_point)
    return ref.quantize(np.maximum(total, 0), np.uint8, 0.5)


def _blocks() -> Iterator[Case]:
    values = product((3, -2, 120), (12, 4, 250), (1.0, 0.5), (0, 10))
    for y, stored, scale, zero_point in values:
        yield np.array([y], np.float32), np.array([stored], np.uint8), scale, zero_point


def pool_to_bytes(x: NDArray[np.float32], scale: float) -> Bytes:
    lines = np.maximum(x[::2], x[1::2])
    return ref.quantize(np.maximum(lines[:, ::2], lines[:, 1::2]), np.uint8, scale)


def _activations(shape: tuple[int, int, int], scale: float) -> Case:
    quarters = np.random.default_rng(0).integers(-600, 600, shape)
    return (quarters / 4).astype(np.float32), scale


def _layers() -> Iterator[Case]:
    for height, width, channels, scale in product(
        (2, 4), (2, 6), (1, 19, 83), (1.0, 0.5)
    ):
        yield _activations((height, width, channels), scale)


def _by_library(x: NDArray[np.float32], scale: float) -> Bytes:
    image = x.transpose(2, 0, 1)[np.newaxis]
    pooled: Bytes = np.asarray(pool("max", image, 2, dtype="u8", quant=Quant(scale)))
    return pooled.transpose(0, 2, 3, 1)[0, ...]


_LAYER = Sprint(
    lambda: _activations((56, 56, 128), 0.5),
    bytes=(4 * 4 + 1) * 28 * 28 * 128,
    library=_by_library,
)


EXERCISES = (
    Exercise(fewest_reorders, _networks),
    Exercise(fold_input, _first_layers),
    Exercise(pool_stored, _rows),
    Exercise(end_of_block, _blocks),
    Exercise(pool_to_bytes, _layers, _LAYER),
)
