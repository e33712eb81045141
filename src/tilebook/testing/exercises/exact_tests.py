"""Exercises of the chapter on exact tests."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from tilebook.testing.exercises import Case, Exercise

Floats = NDArray[np.float32]


def safe_terms(digits: int, a_range: tuple[int, int], b_range: tuple[int, int]) -> int:
    return (1 << digits) // max(abs(a * b) for a, b in product(a_range, b_range))


def _ranges() -> Iterator[Case]:
    ranges = ((-1, 1), (-4, 4), (0, 8), (-8, 7), (0, 255), (-128, 127))
    return product((3, 8, 24), ranges, ranges)


def furthest_sum(terms: tuple[int, ...]) -> int:
    return max(sum(t for t in terms if t > 0), -sum(t for t in terms if t < 0))


def _terms() -> Iterator[Case]:
    for length in range(5):
        for terms in product((-3, 1, 2), repeat=length):
            yield (terms,)


def dot_by_fours(a: Floats, b: Floats) -> int:
    return int(a @ b)


def _vectors() -> Iterator[Case]:
    for k in range(14):
        yield np.arange(1, k + 1, dtype=np.float32), np.full(k, 2, np.float32)


def careful_store(sums: Floats) -> NDArray[np.int8]:
    return np.asarray(np.rint(sums).clip(-128, 127), np.int8)


def _sums() -> Iterator[Case]:
    values = (0, 0.5, 0.75, 1.5, 2.5, -0.5, -0.75, -1.5, 127.5, 200, -128, -300)
    for value in values:
        yield (np.array([value], np.float32),)
    yield (np.array(values, np.float32),)


EXERCISES = (
    Exercise(safe_terms, _ranges),
    Exercise(furthest_sum, _terms),
    Exercise(dot_by_fours, _vectors),
    Exercise(careful_store, _sums),
)
