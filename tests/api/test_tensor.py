"""Making tensors, viewing them, and exchanging them with NumPy and through DLPack."""

import gc
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

import tilebook as tb
from tests.cases import Operand
from tests.support import TYPES, assert_same_bits, filled, random_values
from tilebook.testing._strategies import readable, shapes, writable


def operands(formats=readable):
    return st.tuples(shapes(room=300), st.sampled_from(["f32", "s4"])).flatmap(
        lambda drawn: st.builds(Operand, *map(st.just, drawn), formats(drawn[0]))
    )


@given(st.data())
def test_asarray_shares_any_view(data):
    base = np.arange(120, dtype=np.float32).reshape(4, 5, 6)
    view = base[(*data.draw(st.tuples(*map(st.slices, base.shape))), ...)]
    view = view.transpose(data.draw(st.permutations(range(3))))
    t = tb.asarray(view)
    base += 1
    assert (t.shape, t.dtype, t.device) == (view.shape, view.dtype, "cpu")
    assert_same_bits(t, view)
    assert np.shares_memory(np.asarray(t), base) == bool(view.size)


def test_asarray_of_a_tensor_is_that_tensor():
    t = tb.empty(tb.Layout((2, 3), "aB4b"), "u8")
    assert tb.asarray(t) is t


def test_arrays_that_are_not_aligned(backend):
    records = np.zeros(100, [("flag", "u1"), ("value", "f4")])
    records["value"] = np.arange(100)
    shifted = np.zeros(401, np.uint8)[1:].view(np.float32)
    tb.reorder(records["value"], out=shifted, backend=backend)
    assert shifted.tolist() == list(range(100))
    assert tb.reorder(shifted, dtype="s8", backend=backend).data.tolist() == [
        *range(100)
    ]


def test_a_tensor_keeps_its_buffer_alive():
    t = tb.asarray(np.arange(10**6, dtype=np.float32)[::-3])
    gc.collect()
    assert np.asarray(t)[:2].tolist() == [999999, 999996]


@pytest.mark.parametrize("name", TYPES)
def test_empty_is_aligned_and_typed(name):
    t = tb.empty(tb.Layout((3, 5), "aB3b"), name)
    packed = name in ("s4", "u4", "f4_e2m1")
    assert t.dtype == TYPES[name]
    assert t.data.ctypes.data % 64 == 0
    assert (t.data.dtype, t.data.shape) == (
        ("u1", (9,)) if packed else (t.dtype, (18,))
    )


def test_from_buffer_shares_the_buffer():
    buffer = bytearray(4)
    t = tb.from_buffer(buffer, tb.Layout((2, 2), "ba"), "u8")
    buffer[1] = 7
    assert np.asarray(t).tolist() == [[0, 0], [7, 0]]


@given(operands())
def test_numpy_sees_the_values_in_logical_order(operand):
    x, values = filled(operand)
    assert_same_bits(x.tensor, values)


@given(operands(), st.data())
def test_transpose_is_a_view(operand, data):
    x, values = filled(operand)
    axes = data.draw(st.permutations(range(values.ndim)))
    assert_same_bits(x.tensor.transpose(*axes), values.transpose(axes))
    assert_same_bits(x.tensor.T, values.T)
    assert np.shares_memory(x.tensor.T.data, x.raw) or not values.size


def view_or_none(tensor, take):
    """A view that the layout cannot give must say which reorder would."""
    try:
        return take(tensor)
    except ValueError as error:
        message = str(error)
    assert "reorder" in message
    return None


@given(operands(writable), st.data())
def test_writing_to_a_slice_changes_that_slice_alone(backend, operand, data):
    x, values = filled(operand)
    index = data.draw(basic_indices(operand.shape))
    view = view_or_none(x.tensor, lambda t: t[index])
    if view is None:
        assert x.tensor.layout.inner_blocks
        return
    assert_same_bits(view, np.asarray(values[index], values.dtype))
    values[index] = new = random_values(view.shape, operand.dtype, seed=1)
    tb.reorder(new, out=view, backend=backend)
    assert_same_bits(x.values(), values)


def test_slices_of_a_blocked_axis():
    x = np.arange(40, dtype=np.float32).reshape(2, 20)
    t = tb.reorder(x, "aB8b")
    assert_same_bits(t[:, 8:], x[:, 8:])
    assert_same_bits(t[1, :16], x[1, :16])
    with pytest.raises(ValueError, match="reorder"):
        t[:, 3:12]


@given(operands(), st.data())
def test_reshape_is_a_view_or_an_error(operand, data):
    x, values = filled(operand)
    cut = data.draw(st.integers(0, values.ndim))
    halves = (prod(values.shape[:cut]), prod(values.shape[cut:]))
    longer = (*values.shape[:cut], 1, *values.shape[cut:])
    shape = data.draw(st.sampled_from([halves, longer, (values.size,)]))
    view = view_or_none(x.tensor, lambda t: t.reshape(shape))
    if view is None and not x.tensor.layout.inner_blocks:
        twin = np.lib.stride_tricks.as_strided(
            np.empty(0, np.uint8), values.shape, x.tensor.layout.strides
        )
        with pytest.raises(ValueError, match="copy"):  # NumPy finds no view either
            twin.reshape(shape, copy=False)
    elif view is not None:
        assert_same_bits(view, values.reshape(shape))
        assert np.shares_memory(view.data, x.raw) or not values.size


def test_bad_views():
    t = tb.asarray(np.zeros((2, 3), np.float32))
    assert t.reshape((-1, 2)).shape == (3, 2)
    with pytest.raises(ValueError, match=r"\(4, 2\)"):
        t.reshape((4, 2))
    with pytest.raises(ValueError, match="axes"):
        t.transpose(0, 0)
    with pytest.raises(IndexError):
        t[2]
    with pytest.raises(IndexError):
        t[0, 0, 0]
    with pytest.raises(TypeError):
        t[[0, 1]]


def test_an_array_of_four_bit_values_as_out(backend):
    out = np.zeros((2, 3), TYPES["s4"])
    tb.reorder(np.float32([[1, -2, 3], [-4, 50, -60]]), out=out, backend=backend)
    assert out.tolist() == [[1, -2, 3], [-4, 7, -8]]


class Foreign:
    """Another library's tensor, of which only DLPack is known."""

    def __init__(self, source):
        self.__dlpack__ = source.__dlpack__
        self.__dlpack_device__ = source.__dlpack_device__


def test_dlpack_in_and_out_without_a_copy():
    x = np.arange(12, dtype=np.float32).reshape(3, 4).T[1:]
    y = np.from_dlpack(tb.asarray(Foreign(x)))
    assert_same_bits(y, x)
    assert np.shares_memory(x, y)


def test_dlpack_carries_bf16():
    x = random_values((3, 4), "bf16")
    t = tb.asarray(Foreign(tb.asarray(x.T)))
    assert_same_bits(t, x.T)
    assert np.shares_memory(t.data, x)


def test_dlpack_has_no_blocked_layouts():
    with pytest.raises((BufferError, ValueError), match="reorder"):
        np.from_dlpack(tb.empty(tb.Layout((2, 5), "Ba4b"), "f32"))


def test_layouts_and_tensors_draw_themselves():
    t = tb.reorder(np.ones((2, 5), np.float32), "aB4b")
    assert "<svg" in t._repr_html_()
    assert "<svg" in t.layout._repr_html_()
    assert "aB4b" in repr(t)
