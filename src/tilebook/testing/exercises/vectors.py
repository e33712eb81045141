"""Exercises of the chapter on vectors."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from tilebook.testing.exercises import Case, Exercise, Sprint

Floats = NDArray[np.float32]
_LENGTHS = (1, 3, 16, 21, 128, 300)  # whole vectors of any likely width, and tails


def cycles_needed(count: int, sums: int, latency: int, per_cycle: int) -> int:
    return max(count * latency // sums, count // per_cycle)


def _cores() -> Iterator[Case]:
    yield from product((24, 240), (1, 2, 6, 12), (3, 4), (1, 2))


def _whole_numbers(length: int, low: int, high: int) -> Floats:
    return np.random.default_rng(length).integers(low, high, length).astype(np.float32)


def largest(x: Floats) -> float:
    return float(x.max())


def _arrays() -> Iterator[Case]:
    for length, shift in product(_LENGTHS, (0, -100)):
        yield (_whole_numbers(length, 1, 90) + shift,)
        yield (np.arange(length, dtype=np.float32) + 4 * shift,)  # the last is largest


def count_below(x: Floats, limit: float) -> int:
    return int((x < limit).sum())


def _limits() -> Iterator[Case]:
    for length, limit in product(_LENGTHS, (-1.0, 2.0)):
        yield _whole_numbers(length, -4, 5), limit


def horner(x: Floats, c: Floats, y: Floats) -> Floats:
    y[:] = np.polyval(c[::-1].astype(np.float64), x)
    return y


def _polynomial(length: int, terms: int, reach: int) -> Case:
    """With small whole numbers, no step rounds."""
    x = _whole_numbers(length, -reach, reach + 1)
    return x, _whole_numbers(terms, 1, 5), np.full(length, np.nan, np.float32)


def _polynomials() -> Iterator[Case]:
    return (_polynomial(n, terms, 3) for n, terms in product(_LENGTHS, (1, 2, 5)))


EXERCISES = (
    Exercise(cycles_needed, _cores),
    Exercise(largest, _arrays),
    Exercise(count_below, _limits),
    Exercise(
        horner,
        _polynomials,
        Sprint(lambda: _polynomial(16_000, 128, 1), flops=2 * 16_000 * 128),
    ),
)
