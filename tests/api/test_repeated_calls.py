"""A tensor remembers how it was last written. That must never show."""

import gc
import weakref

import numpy as np
import pytest

import tilebook as tb
from tests.support import assert_same_bits

VALUES = np.arange(24, dtype=np.float32).reshape(2, 6, 2)


@pytest.fixture
def out():
    return tb.empty(tb.Layout(VALUES.shape), "f32")


def test_every_change_between_calls_is_seen(out):
    source = VALUES.copy()
    x, other = tb.asarray(source), tb.asarray(VALUES + 100)
    for _ in range(2):
        source += 1
        for number in (2.0, 0.0, -0.0):
            assert_same_bits(tb.binary("mul", x, number, out=out), source * number)
        assert_same_bits(tb.binary("sub", x, 1, out=out), source - 1)
        assert_same_bits(tb.binary("sub", 1, x, out=out), 1 - source)
        assert_same_bits(tb.reorder(x, out=out), source)
        assert_same_bits(tb.reorder(other, out=out), VALUES + 100)
        for groups, order in ((2, [0, 3, 1, 4, 2, 5]), (3, [0, 2, 4, 1, 3, 5])):
            assert_same_bits(tb.shuffle(x, groups=groups, out=out), source[:, order])


def test_a_new_input_at_the_address_of_a_freed_one(out):
    for k in range(20):
        values = (VALUES + k).copy("CF"[k % 2])
        assert_same_bits(tb.reorder(tb.asarray(values), out=out), values)


def test_out_keeps_no_input_alive(out):
    source = VALUES.copy()
    tb.reorder(tb.asarray(source), out=out)
    alive = weakref.ref(source)
    del source
    gc.collect()
    assert alive() is None


def test_an_overlap_is_copied_every_time():
    x = tb.asarray(VALUES.copy())
    mirror = x[:, ::-1]
    for expected in (VALUES[:, ::-1], VALUES, VALUES[:, ::-1]):
        assert_same_bits(tb.reorder(mirror, out=x), expected)


def test_a_float64_scalar_is_a_number():
    half = 1 / np.sqrt(4)
    assert_same_bits(tb.binary("mul", half, VALUES), VALUES / 2)
    assert_same_bits(tb.binary("add", half, half), np.float32(1))


def test_a_masked_array_is_refused():
    with pytest.raises(TypeError, match="filled"):
        tb.reorder(np.ma.masked_less(VALUES, 3))


def test_a_type_spelled_in_turn_in_several_ways(out):
    x = tb.asarray(VALUES)
    for dtype in ("f32", np.dtype("f4"), "f32", np.float32, None, np.dtype("f4")):
        assert_same_bits(tb.reorder(x, dtype=dtype, out=out), VALUES)
    with pytest.raises(ValueError, match="contradicts"):
        tb.reorder(x, dtype="s8", out=out)


def test_a_concat_of_fewer_or_more_of_the_same_inputs(out):
    half = tb.asarray(VALUES[:1])
    tb.concat([half, half], out=out)
    for count in (1, 3):
        with pytest.raises(ValueError, match="out has shape"):
            tb.concat([half] * count, out=out)
