"""Layouts and tensors pickle as plain data, and old pickles keep opening."""

import copy
import pickle
import pickletools
from math import prod
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilebook as tb
from tests.cases import Operand
from tests.support import assert_same_bits, filled
from tilebook import _pickle
from tilebook.core.layout import dense_like
from tilebook.testing._strategies import readable, shapes


@given(st.sampled_from(["f32", "bf16", "s4", "complex64"]), st.data())
def test_round_trip(dtype, data):
    shape = data.draw(shapes(room=300))
    x, values = filled(Operand(shape, dtype, data.draw(readable(shape))))
    for again in (pickle.loads(pickle.dumps(x.tensor)), copy.deepcopy(x.tensor)):
        layout = x.tensor.layout
        has_gaps = layout.span > prod(layout.padded_shape)
        assert again.layout == (dense_like(layout) if has_gaps else layout)
        assert_same_bits(again, values)
        assert not np.shares_memory(again.data, x.raw)


@pytest.mark.parametrize("dtype", ["s8", "s4"])
@pytest.mark.parametrize("tag", ["ab", "ba", "AB4b8a2b"])
def test_a_view_pickles_without_its_neighbours(dtype, tag):
    x = np.random.default_rng(0).standard_normal((256, 512), "f4")
    whole = tb.quantize(x, dtype, block=(1, 4), layout=tag, backend="reference")
    view = whole[:, 8:16] if tag != "ba" else whole[8:24]
    data = pickle.dumps(view)
    assert len(data) < 3 * prod(view.shape)
    again = pickle.loads(data)
    assert again.layout.tag == tag
    assert_same_bits(again, view)
    assert_same_bits(again.quant.scale, view.quant.scale)


def test_a_pickle_names_nothing_but_the_loader():
    data = pickle.dumps(tb.empty(tb.Layout((2, 5), "aB4b"), "bf16"), protocol=3)
    names = {arg for op, arg, _ in pickletools.genops(data) if op.name == "GLOBAL"}
    assert names == {"tilebook._pickle load"}


def test_format_1_still_opens():
    """Never write this file again: it stands for the ones that users have kept."""
    stored = pickle.loads(Path(__file__).with_name("format_1.pickle").read_bytes())
    assert stored["layout"] == tb.Layout((2, 17, 5, 4), "nChw16c")
    assert stored["strided"] == tb.Layout.from_strides((2, 3), (-4, 1))
    assert stored["blocked"].layout.tag == "aB2b"
    assert stored["blocked"].dtype.name == "bfloat16"
    assert stored["blocked"].data.tolist() == [1, 2, 3, 0, 4, 5, 6, 0]
    assert np.asarray(stored["odd nibble"]).tolist() == [-2, -8]


def test_a_newer_format_asks_for_a_newer_library():
    with pytest.raises(ValueError, match="newer"):
        _pickle.load("Tensor", 999, {})


def test_zero_points_that_are_all_zero_equal_none():
    quant = tb.Quant([1, 2], [0, 0], axis=0)
    t = pickle.loads(pickle.dumps(tb.asarray(np.ones((2, 3), "i1"), quant)))
    assert t.quant == quant != tb.Quant([1, 2], [0, 1], axis=0)
    assert hash(t.quant) == hash(quant)


def test_a_pickled_quant_still_fits_the_tensor_whose_zero_points_were_found_as_zero():
    x = np.float32([[0, 255], [0, 510]])
    t = tb.quantize(x, "u8", axis=0, backend="reference")
    quant = pickle.loads(pickle.dumps(t.quant))
    tb.quantize(x[:, ::-1], "u8", quant=quant, out=t, backend="reference")
    assert np.asarray(t).tolist() == [[255, 0], [255, 0]]
