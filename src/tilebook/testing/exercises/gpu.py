"""Exercises of the chapter on GPUs."""

from collections import Counter
from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from tilebook.testing.exercises import Case, Exercise, Sprint

WARP = BANKS = SECTOR = 32


def sectors_read(start: int, stride: int, itemsize: int) -> int:
    return len({(start + i * stride) * itemsize // SECTOR for i in range(WARP)})


def _warps() -> Iterator[Case]:
    return product((0, 1, 8), (0, 1, 2, 3, 100), (1, 2, 4))


def bank_turns(words: tuple[int, ...]) -> int:
    return max(Counter(word % BANKS for word in set(words)).values())


def _words() -> Iterator[Case]:
    for items, pitch, sharing in product((2, 4, WARP), (0, 1, 2, 16, 32, 33), (1, 2)):
        yield (tuple(i // sharing * pitch for i in range(items)),)


def global_loads(m: int, n: int, k: int, block: int) -> int:
    corners = product(range(0, m, block), range(0, n, block))
    return sum((min(block, m - i) + min(block, n - j)) * k for i, j in corners)


def _products() -> Iterator[Case]:
    return product((1, 4, 9), (1, 4, 6), (1, 5), (1, 4))


def fold_team(shared: NDArray[np.int32]) -> int:
    return int(shared.max())


def _teams() -> Iterator[Case]:
    for size in range(1, 13):
        for winner in range(size):
            shared = np.arange(size, dtype=np.int32)
            shared[winner] = 99
            yield (shared,)


def planes_on_device(pixels: NDArray[np.float32]) -> NDArray[np.float32]:
    return pixels.T.copy()


def _image(pixels: int) -> Case:
    return (np.arange(3 * pixels, dtype=np.float32).reshape(pixels, 3),)


def _images() -> Iterator[Case]:
    return map(_image, (1, 2, 5, 256, 700))


EXERCISES = (
    Exercise(sectors_read, _warps),
    Exercise(bank_turns, _words),
    Exercise(global_loads, _products),
    Exercise(fold_team, _teams),
    Exercise(
        planes_on_device,
        _images,
        Sprint(lambda: _image(2**19), bytes=2 * 12 * 2**19, on_device=True),
    ),
)
