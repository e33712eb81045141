"""Exercises of the chapter on concat."""

from collections.abc import Iterator
from itertools import permutations, product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as reference
from tilebook.api.concat import concat
from tilebook.testing.exercises import Case, Exercise, Sprint

Ints = tuple[int, ...]


def run_length(shape: Ints, order: Ints, axis: int) -> int:
    return prod(shape[a] for a in order[order.index(axis) :])


def _joins() -> Iterator[Case]:
    for shape in [(2, 3), (2, 3, 5), (2, 3, 5, 7)]:
        axes = range(len(shape))
        yield from product([shape], permutations(axes), axes)


def starts_on_blocks(channels: Ints, block: int) -> bool:
    return all(count % block == 0 for count in channels[:-1])


def _channel_counts() -> Iterator[Case]:
    for inputs in (1, 2, 3):
        yield from product(product((2, 4, 6, 8), repeat=inputs), (4, 8))


def join_blocks(a: NDArray[Any], b: NDArray[Any], channels: Ints) -> NDArray[Any]:
    _, pixels, block = a.shape
    inputs = [
        reference.unblock(x.ravel(), (count, pixels), (0, 1), [(0, block)])
        for x, count in zip((a, b), channels, strict=True)
    ]
    return _blocked(reference.concat(inputs), block)


def _blocked(x: NDArray[Any], block: int) -> NDArray[Any]:
    return reference.block(x, (0, 1), [(0, block)]).reshape(-1, x.shape[1], block)


def _blocked_pairs() -> Iterator[Case]:
    for first, second, pixels, block in product(
        (2, 3, 4, 6), (1, 4, 5), (1, 2), (2, 4)
    ):
        # From 1, so that no element can pass for padding.
        x = np.arange(1, (first + second) * pixels + 1).reshape(-1, pixels)
        yield _blocked(x[:first], block), _blocked(x[first:], block), (first, second)


def append_alpha(
    colours: NDArray[Any], alpha: NDArray[Any], out: NDArray[Any]
) -> NDArray[Any]:
    out[:, :3], out[:, 3:] = colours, alpha
    return out


def _pixels(count: int) -> Case:
    # From 1, so that an element that is never written shows.
    x = (np.arange(4 * count) % 251 + 1).astype(np.uint8).reshape(count, 4)
    return x[:, :3].copy(), x[:, 3:].copy(), np.zeros_like(x)


def _images() -> Iterator[Case]:
    return map(_pixels, (1, 2, 3, 16, 33, 131))


_PHOTOGRAPH = Sprint(
    lambda: _pixels(360 * 480),
    bytes=8 * 360 * 480,
    library=lambda colours, alpha, out: concat([colours, alpha], axis=1, out=out),
)


EXERCISES = (
    Exercise(run_length, _joins),
    Exercise(starts_on_blocks, _channel_counts),
    Exercise(join_blocks, _blocked_pairs),
    Exercise(append_alpha, _images, _PHOTOGRAPH),
)
