"""The reference judges every kernel, so here it is judged by slower arithmetic."""

import math
import zlib
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilebook_reference as ref
from tests.support import (
    INTEGERS,
    TYPES,
    assert_same_bits,
    edge_values,
    random_values,
)
from tilebook.testing._strategies import blocked, shapes


def sample(name, count=3000):
    values = edge_values(name)
    return np.concatenate([values[:: len(values) // count | 1], values[-8:]])


def exact(values):
    """Python numbers, which lose nothing."""
    if values.dtype.kind in "iub":
        return values.tolist()
    with np.errstate(invalid="ignore"):
        return values.astype(np.float64).tolist()


@given(st.data())
def test_block_follows_the_offset_formula(data):
    shape = data.draw(shapes(room=300))
    format = data.draw(blocked(shape))
    whole = [
        math.prod(s for a, s in format.blocks if a == d) for d in range(len(shape))
    ]
    x = np.arange(1, math.prod(shape) + 1).reshape(shape)
    buffer = ref.block(x, format.order, format.blocks)
    for index in np.ndindex(*shape):
        rest, offset, step = list(index), 0, 1
        for axis, size in reversed(format.blocks):
            rest[axis], digit = divmod(rest[axis], size)
            offset, step = offset + digit * step, step * size
        for axis in reversed(format.order):
            offset += rest[axis] * step
            step *= -(-shape[axis] // whole[axis])
        assert buffer[offset] == x[index]
    assert np.count_nonzero(buffer) == x.size
    assert_same_bits(ref.unblock(buffer, shape, format.order, format.blocks), x)


def test_block_takes_twelve_axes_with_twelve_blocks():
    x = np.arange(4).reshape(2, *[1] * 10, 2)
    order, blocks = range(12), [(axis, 2) for axis in range(12)]
    buffer = ref.block(x, order, blocks)
    assert buffer[[0, 1, 2048, 2049]].tolist() == [0, 1, 2, 3]
    assert_same_bits(ref.unblock(buffer, x.shape, order, blocks), x)


def test_block_gives_the_buffers_of_onednn(golden):
    for line in golden("layouts.jsonl"):
        shape = line["shape"]
        order = [ord(c) - ord("a") for c in line["tag"][: len(shape)].lower()]
        x = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
        assert zlib.crc32(ref.block(x, order, line["inner_blocks"])) == line["crc32"]


def test_padding_is_zero_bytes_in_a_type_without_a_zero():
    buffer = ref.reorder(np.ones(1, np.float32), (0,), [(0, 2)], TYPES["e8m0"])
    assert buffer.tobytes() == bytes([127, 0])


@pytest.mark.parametrize("name", ["s4", "u4", "f4_e2m1"])
@pytest.mark.parametrize("count", [0, 1, 2, 31])
def test_unpack_undoes_pack(name, count):
    values = random_values((count,), name)
    data = ref.pack(values)
    assert data.size == (count + 1) // 2
    assert_same_bits(ref.unpack(data, count, values.dtype), values)


@pytest.mark.parametrize("src", TYPES)
def test_integers_round_half_to_even_and_saturate(src):
    x = sample(src)
    # Python rounds half to even; past 2**70 every type has saturated.
    whole = [0 if v != v else round(max(-(2**70), min(v, 2**70))) for v in exact(x)]
    for dst in INTEGERS:
        info = ml_dtypes.iinfo(TYPES[dst])
        expected = [max(info.min, min(n, info.max)) for n in whole]
        assert ref.convert(x, TYPES[dst]).tolist() == expected, dst


@pytest.mark.parametrize("src", TYPES)
def test_bool_is_whatever_is_not_zero(src):
    x = sample(src)
    assert ref.convert(x, bool).tolist() == [v != 0 for v in exact(x)]


@pytest.mark.parametrize("dst", ["f16", "bf16", "f8_e4m3", "f8_e5m2", "f4_e2m1"])
def test_narrow_floats_round_once_to_nearest_even(dst):
    info = ml_dtypes.finfo(TYPES[dst])
    x = sample("f32")
    with np.errstate(invalid="ignore"):
        x = x[np.abs(x) <= float(info.max)]
    for value, result in zip(exact(x), exact(ref.convert(x, TYPES[dst])), strict=True):
        exponent = max(math.frexp(value)[1] - 1, int(info.minexp))
        step = Fraction(2) ** (exponent - int(info.nmant))
        assert result == round(Fraction(value) / step) * step, value


def test_f64_reaches_a_narrow_float_through_f32():
    just_past_a_tie = np.array([1 + 2.0**-11 + 2.0**-40])
    assert ref.convert(just_past_a_tie, np.float16).tolist() == [1.0]


@pytest.mark.parametrize("src", TYPES)
def test_every_conversion_keeps_the_shape_and_warns_of_nothing(src):
    for x in (sample(src), random_values((), src), random_values((2, 0), src)):
        assert_same_bits(ref.convert(x, x.dtype), x)
        for dtype in TYPES.values():
            y = ref.convert(x, dtype)
            assert (type(y), y.shape, y.dtype) == (np.ndarray, x.shape, dtype)


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_concat_agrees_with_numpy(axis):
    xs = [random_values((3, 3, 3), "s16", n).take(range(n), axis) for n in (2, 0, 3)]
    assert_same_bits(ref.concat(xs, axis), np.concatenate(xs, axis))


@given(st.integers(1, 6), st.integers(0, 6))
def test_shuffle_takes_one_channel_from_each_group_in_turn(groups, size):
    x = np.arange(groups * size)
    y = ref.shuffle(x, groups, axis=0)
    assert y.tolist() == [g * size + i for i in range(size) for g in range(groups)]
    assert_same_bits(ref.unshuffle(y, groups, axis=0), x)
