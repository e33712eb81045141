"""Faults that users met in other libraries, each on its smallest input."""

import mmap

import ml_dtypes
import numpy as np
import pytest

import tilebook as tb
from tests.support import poisoned


def test_padding_is_zeroed_between_blocked_layouts(backend):
    """https://github.com/uxlfoundation/oneDNN/issues/1272"""
    x = poisoned((1, 5, 1, 1), "aBcd16b", values=[1, 2, 3, 4, 5])
    y = poisoned((1, 5, 1, 1), "aBcd4b")
    tb.reorder(x, out=y, backend=backend)
    assert y.data.tolist() == [1, 2, 3, 4, 5, 0, 0, 0]


def test_padding_is_zeroed_when_the_layout_stays(backend):
    x = poisoned((1, 3), "aB4b", values=[1, 2, 3])
    assert tb.reorder(x, backend=backend).data.tolist() == [1, 2, 3, 0]
    assert tb.reorder(x, out=x, backend=backend).data.tolist() == [1, 2, 3, 0]


def test_a_negative_stride(backend):
    """https://github.com/pytorch/pytorch/issues/188023"""
    x = np.arange(6, dtype=np.float32).reshape(2, 3)[:, ::-1]
    assert tb.reorder(x, "ab", backend=backend).data.tolist() == [2, 1, 0, 5, 4, 3]


def test_a_transposed_view(backend):
    """https://github.com/microsoft/onnxruntime/issues/13548"""
    x = np.arange(6, dtype=np.float32).reshape(2, 3).T
    assert tb.reorder(x, "ab", backend=backend).data.tolist() == [0, 3, 1, 4, 2, 5]


def test_a_zero_stride(backend):
    """https://github.com/huggingface/candle/issues/3744"""
    x = np.broadcast_to(np.float32([1, 2]), (3, 2))
    assert tb.reorder(x, "ab", backend=backend).data.tolist() == [1, 2, 1, 2, 1, 2]


def test_empty_concat_inputs(backend):
    """https://github.com/microsoft/onnxruntime/issues/681"""
    nothing = np.empty((2, 0), np.float32)
    y = tb.concat([nothing, np.float32([[1], [2]]), nothing], axis=1, backend=backend)
    assert np.asarray(y).tolist() == [[1], [2]]
    assert tb.concat([nothing, nothing], axis=1, backend=backend).shape == (2, 0)


@pytest.mark.parametrize("second", ["aBcd8b", "abcd"])
def test_concat_of_tails_on_a_blocked_axis(backend, second):
    """https://github.com/openvinotoolkit/openvino/pull/34506

    https://github.com/uxlfoundation/oneDNN/issues/704
    """
    a = poisoned((1, 3, 1, 1), "aBcd8b", values=[1, 2, 3])
    b = poisoned((1, 5, 1, 1), second, values=[4, 5, 6, 7, 8])
    y = tb.concat([a, b], axis=1, layout="aBcd8b", backend=backend)
    assert y.data.tolist() == [1, 2, 3, 4, 5, 6, 7, 8]


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ({"groups": 2}, [0, 3, 1, 4, 2, 5]),
        ({"group_size": 2}, [0, 2, 4, 1, 3, 5]),
        ({"group_size": 2, "backward": True}, [0, 3, 1, 4, 2, 5]),
        ({"groups": 1}, [0, 1, 2, 3, 4, 5]),
        ({"group_size": 1}, [0, 1, 2, 3, 4, 5]),
    ],
)
def test_groups_and_group_size(backend, how, expected):
    """https://github.com/megvii-model/ShuffleNet-Series/issues/17

    https://github.com/uxlfoundation/oneDNN/issues/539
    """
    x = np.arange(6, dtype=np.float32).reshape(1, 6)
    assert tb.shuffle(x, backend=backend, **how).data.tolist() == expected


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.int4])
def test_an_odd_count_of_four_bit_values(backend, dtype):
    """https://github.com/onnx/onnx/pull/6170

    https://github.com/onnx/onnx/issues/6160
    """
    y = tb.reorder(np.array([1, -2, -8], dtype), dtype="s4", backend=backend)
    assert y.data.tobytes() == bytes([0xE1, 0x08])
    assert tb.reorder(y, dtype="f32", backend=backend).data.tolist() == [1, -2, -8]


def test_offsets_of_a_layout_past_32_bits():
    """https://github.com/uxlfoundation/oneDNN/issues/1468"""
    for tag in ("ab", "aB16b"):
        layout = tb.Layout((3, 2**30), tag)
        assert layout.offset((2, 2**30 - 1)) == 3221225471
        assert layout.index(3221225471) == (2, 2**30 - 1)


@pytest.mark.parametrize(
    ("backend", "dtype"), [("reference", "u8"), ("numba", "u8"), ("numba", "u4")]
)
def test_offsets_in_a_kernel_past_32_bits(backend, dtype):
    """https://github.com/pytorch/pytorch/issues/71736

    Staging would copy the gaps, so OpenCL's turn is in backends/opencl/test_kernels.py.
    """
    # Pages that are never touched cost nothing, so three rows can lie far apart.
    layout = tb.Layout.from_strides((3, 4), (2**31 + 2, 1))
    pages = np.frombuffer(mmap.mmap(-1, layout.span), np.uint8)
    far = tb.from_buffer(pages, layout, dtype)
    x = np.arange(12).reshape(3, 4).astype(far.dtype)
    tb.reorder(x, out=far, backend=backend)
    last = pages[(layout.span - 1) // (2 if dtype == "u4" else 1)]
    assert last == (0xBA if dtype == "u4" else 11)
    assert np.asarray(tb.reorder(far, "ba", backend=backend)).tolist() == x.tolist()
