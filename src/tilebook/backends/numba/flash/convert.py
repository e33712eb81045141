"""From the types of the operands to f32, and back."""

from functools import cache
from typing import Any

import numpy as np

from tilebook import simd
from tilebook.backends.numba.flash.block import LANES, padded
from tilebook.backends.numba.intrinsics import INT
from tilebook.backends.numba.jit import WORDS, Words, compiled, helper
from tilebook.backends.numba.reduction.operations import array_at, caller

# The words of an operand: a lowering's Access, the bytes of an element, and the address
# of its `fetcher` or `storer`. Its outer strides follow.
BUFFER, ORIGIN, MEMBER, POSITION, FEATURE, GROUP, ITEM, CODE, OUTER = range(9)
STORED = {
    "f32": np.float32,
    "bf16": np.uint16,
    "f16": np.uint16,
    "s8": np.int8,
    "bool": np.uint8,
}
_FETCH = WORDS, INT, WORDS, INT, INT, INT, INT
call_fetch, call_store = caller(*_FETCH), caller(INT, INT, INT)


@cache
def widener(name: str) -> Any:
    """From a vector of what memory holds to f32. Booleans become numbers to add."""
    if name == "bool":
        return helper(lambda v: simd.where(v.astype("s32") == 0, -np.inf, 0.0))
    if name == "s8":
        return helper(lambda v: v.astype("f32"))
    return helper(lambda v: v.view(name).astype("f32"))


@cache
def fetcher(name: str) -> Any:
    """Copies lines to scratch memory as f32, and pads each to whole vectors."""
    stored, widen, is_scaled = STORED[name], widener(name), name == "s8"

    def fetch(
        operand: Words,
        at: int,
        table: Words,
        scales_at: int,
        lines: int,
        length: int,
        to: int,
    ) -> None:
        source = array_at(stored, at, (lines, length), operand[POSITION])
        target = array_at(np.float32, to, (lines, length), padded(length))
        if operand[FEATURE] != 1:  # a mask with any stride, or a single feature
            for i in range(lines):
                for j in range(0, padded(length), LANES):
                    simd.store(target, (i, j), simd.full(LANES, 0.0))
                for j in range(length):
                    one = widen(simd.load(source, (i, j * operand[FEATURE]), 1))
                    if is_scaled:
                        one *= _scale(table, scales_at, i, 0)
                    simd.store(target, (i, j), one)
            return
        whole = length // LANES * LANES
        for i in range(lines):
            group, group_end = 0, table[GROUP]
            for j in range(0, length, LANES):
                if j < whole:
                    v = widen(simd.load(source, (i, j), LANES))
                else:
                    v = widen(simd.load(source, (i, j), LANES, count=length - j))
                if is_scaled:
                    simd.prefetch(source, (i + lines, j))  # for the next block
                    if j >= group_end:
                        group, group_end = group + 1, group_end + table[GROUP]
                    v *= _scale(table, scales_at, i, group)
                simd.store(target, (i, j), v)

    return compiled(fetch, *_FETCH, variant=name)


@helper
def _scale(table: Words, at: int, line: int, group: int) -> Any:
    offset = line * table[POSITION] + group * table[FEATURE]
    return array_at(np.float32, at + 4 * offset, (1,), 0)[0]


@cache
def storer(name: str) -> Any:
    """Rounds one line of f32 to the result's type."""
    stored, bits = STORED[name], "f32" if name == "f32" else "u16"

    def store(at: int, length: int, to: int) -> None:
        source = array_at(np.float32, at, (length,), 0)
        target = array_at(stored, to, (length,), 0)
        for j in range(0, length, LANES):
            v = simd.load(source, j, LANES).astype(name).view(bits)
            simd.store(target, j, v, count=length - j)

    return compiled(store, INT, INT, INT, variant=name)
