"""Conversions on every 8 and 16-bit pattern, and on the limits and ties of the rest."""

from itertools import permutations

import numpy as np
import pytest

import tilebook as tb
import tilebook_reference as ref
from tests.support import THOROUGH, TYPES, assert_same_bits, edge_values

# A pair is a load and a store, and each of those meets f32 here. The others stand for
# the remaining ways from one to the other: as an integer, as f64, and rounding twice.
PAIRS = [pair for pair in permutations(TYPES, 2) if THOROUGH or "f32" in pair]
PAIRS += [
    pair
    for text in (
        "s64:u64 u64:s64 s64:s32 u64:u32 s32:u8 u32:s32 s8:u64 u8:s8 s16:s4 s4:u4",
        "f64:s64 f64:u64 f64:s32 f64:f16 f64:bf16 f64:bool s64:f64 u64:f64 f16:f64",
        "s32:bf16 u64:bool bool:s8 bf16:f16 f16:f8_e4m3 f8_e4m3:f4_e2m1 e8m0:f64",
    )
    for word in text.split()
    if (pair := tuple(word.split(":"))) not in PAIRS
]


@pytest.mark.parametrize(("src", "dst"), PAIRS)
def test_conversion(fast_backend, src, dst):
    # Repeated, so that each value also passes through the vector body of a kernel.
    x = edge_values(src)
    x = np.resize(x, max(x.size, 1000) + 131)
    y = tb.reorder(x, dtype=dst, backend=fast_backend)
    assert_same_bits(y, ref.convert(x, TYPES[dst]), any_nan=True)


@pytest.mark.parametrize("name", TYPES)
def test_one_type_copies_bits(backend, name):
    x = edge_values(name)
    assert_same_bits(tb.reorder(x, dtype=name, backend=backend), x)


def test_known_values(backend):
    def convert(values, dtype):
        x = np.array(values, np.float32)
        return np.asarray(tb.reorder(x, dtype=dtype, backend=backend)).tolist()

    assert convert([0.5, 1.5, 2.5, -0.5, -1.5], "s8") == [0, 2, 2, 0, -2]
    assert convert([-300, -128, 127, 300, np.nan], "s8") == [-128, -128, 127, 127, 0]
    assert convert([np.inf, -np.inf, np.nan], "s32") == [2**31 - 1, -(2**31), 0]
    assert convert([2.0**-133], "bf16") == [2.0**-133]
    np.testing.assert_equal(convert([460, 470], "f8_e4m3"), [448, np.nan])


@pytest.mark.parametrize("dtype", ["f32", "float32", np.float32, np.dtype("f4")])
def test_a_type_has_several_spellings(dtype):
    assert tb.reorder(np.ones(2, np.uint8), dtype=dtype).dtype == np.float32
