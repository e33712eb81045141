"""Exercises of the chapter on fusion."""

from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from tilebook.testing.exercises import Case, Exercise, Sprint

Ints = tuple[int, ...]
Floats = NDArray[np.float32]


def chain_traffic(widths: Ints, operands: Ints) -> Ints:
    passes = sum(read + written for read, written in pairwise(widths))
    return passes + sum(operands), widths[0] + widths[-1] + sum(operands)


def _chains() -> Iterator[Case]:
    for length, operands in product((2, 3, 4), ((), (4,), (4, 1))):
        for widths in product((1, 4), repeat=length):
            if len(operands) < length:
                yield widths, operands


def fold_linear(steps: tuple[tuple[int, int], ...]) -> Ints:
    at_0, at_1 = 0, 1
    for alpha, beta in steps:
        at_0, at_1 = alpha * at_0 + beta, alpha * at_1 + beta
    return at_1 - at_0, at_0


def _linear_steps() -> Iterator[Case]:
    for length in (1, 2, 3):
        for steps in product(((1, 3), (2, 0), (-3, 5)), repeat=length):
            yield (steps,)


def relu6(v: Floats) -> Floats:
    return np.clip(v, np.float32(0), np.float32(6))


def _special_values() -> Iterator[Case]:
    values = (-1, 0, 2.5, 6, 7, np.inf, -np.inf, np.nan)
    for value in values:
        yield (np.array([value], np.float32),)
    yield (np.array(values, np.float32),)


def shift_blocked(blocks: Floats, channels: int, beta: int) -> Floats:
    count, _, block = blocks.shape
    real = np.arange(count * block).reshape(count, 1, block) < channels
    return np.where(real, blocks + np.float32(beta), np.float32(0))


def _padded_blocks() -> Iterator[Case]:
    for channels, pixels, beta in product((1, 3, 4, 5, 8), (1, 2), (0, 10)):
        plain = np.zeros((-(-channels // 4) * 4, pixels), np.float32)
        # One real value is 0, so that padding cannot be told by its value.
        plain[:channels] = np.arange(channels * pixels).reshape(channels, pixels)
        yield plain.reshape(-1, 4, pixels).transpose(0, 2, 1).copy(), channels, beta


def add_hard_swish(x: Floats, residual: Floats, out: Floats) -> Floats:
    v = x + residual
    out[...] = v * np.clip(v + 3, 0, 6) / 6
    return out


def _addends(size: int) -> Case:
    # Quarters: only the division rounds, so working in f64 gives the same bits.
    x, residual = np.random.default_rng(size).integers(-12, 13, (2, size)) / 4
    out = np.full(size, np.nan, np.float32)
    return x.astype(np.float32), residual.astype(np.float32), out


def _sums() -> Iterator[Case]:
    return map(_addends, (*range(1, 10), 33, 2049))


_ACTIVATION = Sprint(lambda: _addends(64 * 56 * 56), bytes=12 * 64 * 56 * 56)


EXERCISES = (
    Exercise(chain_traffic, _chains),
    Exercise(fold_linear, _linear_steps),
    Exercise(relu6, _special_values),
    Exercise(shift_blocked, _padded_blocks),
    Exercise(add_hard_swish, _sums, _ACTIVATION),
)
