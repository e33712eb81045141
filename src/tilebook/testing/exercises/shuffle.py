"""Exercises of the chapter on shuffle."""

from collections.abc import Iterator
from itertools import product, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as reference
from tilebook.api.reorder import reorder
from tilebook.testing.exercises import Case, Exercise, Sprint


def _divisions() -> Iterator[tuple[int, int]]:
    """A number of channels, and a number that divides it."""
    for channels in (4, 6, 8, 9, 12):
        yield from ((channels, n) for n in range(1, channels + 1) if channels % n == 0)


def onednn_order(channels: int, group_size: int) -> tuple[int, ...]:
    order = reference.shuffle(np.arange(channels), channels // group_size, axis=0)
    return tuple(map(int, order))


def unshuffle(x: NDArray[Any], groups: int) -> NDArray[Any]:
    return reference.unshuffle(x, groups)


def _shuffled() -> Iterator[Case]:
    for (channels, groups), images in product(_divisions(), (1, 2)):
        x = np.arange(images * channels).reshape(images, channels)
        yield reference.shuffle(x, groups), groups


def shuffle_blocks(x: NDArray[Any], channels: int, groups: int) -> NDArray[Any]:
    _, pixels, block = x.shape
    plain = reference.unblock(x.ravel(), (channels, pixels), (0, 1), [(0, block)])
    return _blocked(reference.shuffle(plain, groups, axis=0), block)


def _blocked(x: NDArray[Any], block: int) -> NDArray[Any]:
    return reference.block(x, (0, 1), [(0, block)]).reshape(-1, x.shape[1], block)


def _blocked_images() -> Iterator[Case]:
    for (channels, groups), pixels, block in product(_divisions(), (1, 2), (4, 8)):
        # From 1, so that no element can pass for padding.
        x = np.arange(1, channels * pixels + 1).reshape(channels, pixels)
        yield _blocked(x, block), channels, groups


def pixel_shuffle(x: NDArray[Any], out: NDArray[Any]) -> NDArray[Any]:
    for i, j in np.ndindex(2, 2):
        out[:, i::2, j::2] = x[2 * i + j :: 4]
    return out


def _enlargement(channels: int, height: int, width: int) -> Case:
    out = np.full((channels, 2 * height, 2 * width), np.nan, np.float32)
    x = np.arange(out.size, dtype=np.float32).reshape(4 * channels, height, width)
    return x, out


def _enlargements() -> Iterator[Case]:
    return starmap(_enlargement, product((1, 3), (1, 2), (1, 2, 19)))


def _enlarge_by_reorder(x: NDArray[Any], out: NDArray[Any]) -> NDArray[Any]:
    _, height, width = x.shape
    dealt = x.reshape(-1, 2, 2, height, width).transpose(0, 3, 1, 4, 2)
    reorder(dealt, out=out.reshape(dealt.shape))
    return out


_TO_COLOUR = Sprint(
    lambda: _enlargement(3, 96, 128),
    bytes=8 * 12 * 96 * 128,
    library=_enlarge_by_reorder,
)


EXERCISES = (
    Exercise(onednn_order, _divisions),
    Exercise(unshuffle, _shuffled),
    Exercise(shuffle_blocks, _blocked_images),
    Exercise(pixel_shuffle, _enlargements, _TO_COLOUR),
)
