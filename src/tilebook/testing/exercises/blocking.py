"""Exercises of the chapter on blocked layouts."""

from collections.abc import Iterator
from itertools import product, starmap
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

import tilebook_reference as reference
from tilebook.api.conv import conv
from tilebook.api.reorder import reorder
from tilebook.testing.exercises import Case, Exercise, Sprint

Ints = tuple[int, ...]


def _numbered(*shape: int) -> NDArray[np.float32]:
    # From 1, so that no element can pass for padding.
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


def buffer_length(shape: Ints, blocks: tuple[tuple[int, int], ...]) -> int:
    return reference.block(np.ones(shape), range(len(shape)), blocks).size


def _blockings() -> Iterator[Case]:
    blocks = [(), ((1, 2),), ((0, 4),), ((1, 4), (0, 2)), ((1, 2), (0, 4), (1, 2))]
    return product(product((1, 2, 4, 5, 17), repeat=2), blocks)


def blocked_offset(index: Ints, shape: Ints, block: int) -> int:
    x = np.zeros(shape)
    x[index] = 1
    return int(reference.block(x, (0, 1, 2), [(1, block)]).argmax())


def _indices() -> Iterator[Case]:
    for shape, block in product([(1, 2, 2), (2, 3, 2), (2, 4, 3), (3, 9, 2)], (2, 4)):
        for index in np.ndindex(shape):
            yield index, shape, block


def untile(buffer: NDArray[Any], shape: Ints, block: int) -> NDArray[Any]:
    return reference.unblock(buffer, shape, (0, 1), [(1, block), (0, block)])


def _tiled() -> Iterator[Case]:
    for rows, columns, block in product((2, 3, 4, 7), (2, 3, 4, 7), (2, 3)):
        x = _numbered(rows, columns)
        yield reference.block(x, (0, 1), [(1, block), (0, block)]), x.shape, block


def fill_blocks(x: NDArray[Any], block: int, out: NDArray[Any]) -> NDArray[Any]:
    return reference.block(x, (0, 1), [(0, block)])


def _dirty_buffers() -> Iterator[Case]:
    for channels, pixels, block in product((2, 3, 4, 5, 8, 9), (1, 2, 3), (2, 4)):
        length = buffer_length((channels, pixels), ((0, block),))
        yield _numbered(channels, pixels), block, np.full(length, np.nan, np.float32)


def filter_blocks(x: NDArray[Any], taps: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    y[...] = sliding_window_view(x, len(taps), axis=1) @ taps
    return y


def _filter(blocks: int, pixels: int, taps: int) -> Case:
    random = np.random.default_rng(0)
    values = np.array([-3, -2, -1, 1, 2, 3], np.float32)  # sums are exact in any order
    x = random.choice(values, (blocks, pixels + taps - 1, 16))
    y = np.full((blocks, pixels, 16), np.nan, np.float32)
    return _aligned(x), random.choice(values, taps), _aligned(y)


def _aligned(x: NDArray[Any]) -> NDArray[Any]:
    """A copy that starts on a cache line, so that no vector lies across two."""
    return np.asarray(reorder(x, backend="reference"))


def _filters() -> Iterator[Case]:
    return starmap(_filter, product((1, 2), (1, 2, 5, 8, 19), (1, 2, 5)))


def _filter_by_conv(
    x: NDArray[Any], taps: NDArray[Any], y: NDArray[Any]
) -> NDArray[Any]:
    """Each block is a signal of 16 channels, and each channel is filtered alone."""
    filters = np.broadcast_to(taps, (16, 1, len(taps)))
    conv(x.swapaxes(1, 2), filters, groups=16, out=y.swapaxes(1, 2))
    return y


_LONG_FILTER = Sprint(
    lambda: _filter(4, 256, 32), flops=2 * 4 * 256 * 16 * 32, library=_filter_by_conv
)


EXERCISES = (
    Exercise(buffer_length, _blockings),
    Exercise(blocked_offset, _indices),
    Exercise(untile, _tiled),
    Exercise(fill_blocks, _dirty_buffers),
    Exercise(filter_blocks, _filters, _LONG_FILTER),
)
