"""Exercises of the chapter on reductions and softmax."""

from collections.abc import Iterator
from itertools import product
from math import inf, log2

import numpy as np
from numpy.typing import NDArray

from tilebook.api.reduce import reduce
from tilebook.problems.pooling import windows_of
from tilebook.testing.exercises import Case, Exercise, Sprint

Floats = NDArray[np.float32]


def depth_of_sum(n: int, lanes: int, run: int) -> int:
    pieces = n // (lanes * run)
    return run - 1 + round(log2(lanes) + log2(pieces))


def _cuts() -> Iterator[Case]:
    for pieces, lanes, run in product((1, 2, 1024), (1, 4, 16), (1, 2, 64)):
        yield pieces * lanes * run, lanes, run


def joined_total(tops: Floats, totals: Floats) -> float:
    parts = zip(tops.tolist(), totals.tolist(), strict=True)
    return float(sum(total * 2 ** (top - tops.max()) for top, total in parts if total))


def _parts() -> Iterator[Case]:
    rows = (
        (0,),
        (0, 0),
        (1, 3),
        (3, 1),
        (2, 5, -1),
        (-inf, 2),
        (4, -inf, 1),
        (-inf, -inf),
    )
    for row, shift in product(rows, (0, 1000, -1000)):
        tops = np.array(row, np.float32) + shift
        totals = np.where(tops == -inf, 0, 3 + np.arange(len(tops)))
        yield tops, totals.astype(np.float32)


def log2_softmax(x: Floats) -> Floats:
    shifted = x.astype(np.float64) - x.max()
    return np.asarray(shifted - np.log2(np.exp2(shifted).sum()), np.float32)


def _logits() -> Iterator[Case]:
    """To f32's precision each sum is a power of two, so no logarithm rounds."""
    rows = (0, 0), (1, 0, 0), (0, 0, -256), (0, -inf, 0), (3, 3, 3, 2, 1, 1)
    for row, shift in product(rows, (0, 1000, -1000)):
        yield (np.array(row, np.float32) + shift,)
    for length, logit in product((2, 4), (3e8, -3e8)):
        yield (np.full(length, logit, np.float32),)


def window_divisors(
    size: int, taps: int, stride: int, padding: int, outputs: int
) -> tuple[int, ...]:
    padded = range(size + 2 * padding)
    return tuple(len(padded[k * stride :][:taps]) for k in range(outputs))


def _lines() -> Iterator[Case]:
    for size, taps, stride, padding in product((4, 5, 9), (2, 3, 4), (1, 2, 3), (0, 1)):
        (window,) = windows_of((1, 1, size), taps, stride, padding, 1, True)
        yield size, taps, stride, padding, window.outputs


def column_lengths(x: Floats, y: Floats) -> Floats:
    y[:] = np.sqrt((x * x).sum(axis=0))
    return y


def _matrix(lines: int, columns: int) -> Case:
    x = np.random.default_rng(lines).integers(-4, 5, (lines, columns))
    return x.astype(np.float32), np.full(columns, np.nan, np.float32)


def _matrices() -> Iterator[Case]:
    return (_matrix(*shape) for shape in product((1, 2, 8, 19), (1, 3, 16, 21, 131)))


EXERCISES = (
    Exercise(depth_of_sum, _cuts),
    Exercise(joined_total, _parts),
    Exercise(log2_softmax, _logits),
    Exercise(window_divisors, _lines),
    Exercise(
        column_lengths,
        _matrices,
        Sprint(
            lambda: _matrix(1024, 1024),
            bytes=4 * (1024 + 1) * 1024,
            library=lambda x, y: reduce("norm_lp_sum", x, axis=0, out=y),
        ),
    ),
)
