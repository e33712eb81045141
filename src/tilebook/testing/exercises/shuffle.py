"""Exercises of the chapter on shuffle."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as reference
from tilebook.testing.exercises import Case, Exercise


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


EXERCISES = (
    Exercise(onednn_order, _divisions),
    Exercise(unshuffle, _shuffled),
    Exercise(shuffle_blocks, _blocked_images),
)
