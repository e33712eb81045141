"""Exercises of the chapter on number formats."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import product

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.api.reorder import reorder
from tilebook.testing.exercises import Case, Exercise, Sprint

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]


def decode_e2m1(codes: Bytes) -> Floats:
    return np.array(codes.view(ml_dtypes.float4_e2m1fn), np.float32)


def _four_bit_codes() -> Iterator[Case]:
    for code in range(16):
        yield (np.array([code], np.uint8),)
    yield (np.arange(16, dtype=np.uint8),)


def shift_ties_away(n: int, count: int) -> int:
    size = int(Fraction(abs(n), 1 << count) + Fraction(1, 2))
    return -size if n < 0 else size


def _shifts() -> Iterator[Case]:
    yield from product(range(-20, 21), (1, 2, 3))


def pack_s4(values: NDArray[np.int8]) -> Bytes:
    number = sum(int(value) % 16 * 16**k for k, value in enumerate(values))
    return np.frombuffer(number.to_bytes((len(values) + 1) // 2, "little"), np.uint8)


def _nibbles() -> Iterator[Case]:
    for count in (1, 2, 3):
        for values in product((1, 7, -2, -8), repeat=count):
            yield (np.array(values, np.int8),)


def saturate_e4m3(x: Floats) -> Floats:
    return ref.quantize(x, ml_dtypes.float8_e4m3fn, 1, saturate=True).astype(np.float32)


def _near_the_top() -> Iterator[Case]:
    for value in (0.3, 430, 464, 465, -10000, np.inf, -np.inf, np.nan):
        yield (np.array([value], np.float32),)


def widen_e4m3(codes: Bytes, out: Floats) -> Floats:
    out[...] = codes.view(ml_dtypes.float8_e4m3fn)
    return out


def _widening(codes: NDArray[np.int64]) -> Case:
    # No code means infinity, so an element that is never written shows.
    return codes.astype(np.uint8), np.full(len(codes), np.inf, np.float32)


def _eight_bit_codes() -> Iterator[Case]:
    yield from (_widening(np.array([code])) for code in range(256))
    yield _widening(np.arange(83))  # whole vectors, and then a tail


_WEIGHTS = Sprint(
    lambda: _widening(np.random.default_rng(0).integers(256, size=2**18)),
    bytes=5 * 2**18,
    library=lambda codes, out: reorder(codes.view(ml_dtypes.float8_e4m3fn), out=out),
)


EXERCISES = (
    Exercise(decode_e2m1, _four_bit_codes),
    Exercise(shift_ties_away, _shifts),
    Exercise(pack_s4, _nibbles),
    Exercise(saturate_e4m3, _near_the_top),
    Exercise(widen_e4m3, _eight_bit_codes, _WEIGHTS),
)
