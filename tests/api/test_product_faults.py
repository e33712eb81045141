"""Faults that users met in other libraries' products, each on its smallest input."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import tilebook as tb
from tests.support import poisoned


def listed(tensor):
    return np.asarray(tensor).tolist()


@pytest.mark.parametrize("stride", [0, 1, 3, -7])
def test_the_stride_of_a_single_row_means_nothing(backend, stride):
    """https://github.com/pytorch/pytorch/issues/195066"""
    a = as_strided(np.array([1, 2, 3], "i1"), (1, 3), (stride, 1))
    b = np.array([[1, 2], [3, 4], [5, 6]], "i1")
    assert listed(tb.matmul(a, b, backend=backend)) == [[22, 28]]
    assert listed(tb.matmul(b.T, a.T, backend=backend)) == [[22], [28]]
    assert listed(tb.brgemm([a], [b], backend=backend)) == [[22, 28]]


@pytest.mark.parametrize("x_tag", ["nchw", "nhwc"])
@pytest.mark.parametrize("w_tag", ["oihw", "ohwi", "hwio"])
def test_one_input_channel_with_channels_last(backend, x_tag, w_tag):
    """https://github.com/pytorch/pytorch/issues/82060"""
    x = poisoned((1, 1, 2, 3), x_tag, values=[1, 2, 3, 4, 5, 6])
    w = poisoned((2, 1, 2, 2), w_tag, values=[1, 0, 0, 0, 0, 1, 10, 0])
    assert listed(tb.conv(x, w, backend=backend)) == [[[[1, 2]], [[42, 53]]]]


def test_a_broadcast_batch(backend):
    """https://github.com/huggingface/candle/issues/3744"""
    a = np.broadcast_to(np.array([[1, 2]], "f4"), (3, 1, 2))
    b = np.arange(6, dtype="f4").reshape(3, 2, 1)
    assert listed(tb.matmul(a, b, backend=backend)) == [[[2]], [[8]], [[14]]]
    assert listed(tb.brgemm(a, b, backend=backend)) == [[24]]


def test_an_addend_for_each_row_is_no_bias_for_each_column(backend):
    """https://github.com/openxla/xla/pull/43625"""
    a, eye = np.array([[1, 2], [3, 4]], "f4"), np.eye(2, dtype="f4")
    rows, right = np.array([[10], [20]], "f4"), [[11, 12], [23, 24]]
    for how in ({"post_ops": [tb.Binary("add", rows)]}, {"bias": rows}):
        assert listed(tb.matmul(a, eye, **how, backend=backend)) == right
        assert listed(tb.brgemm([a], [eye], **how, backend=backend)) == right
    # A conv's bias goes by channel, but its post-ops align at the right.
    y = tb.conv(a[None], eye[..., None], bias=rows[:, 0], backend=backend)
    assert listed(y) == [right]
    by_width = [tb.Binary("add", rows[:, 0])]
    y = tb.conv(a[None], eye[..., None], post_ops=by_width, backend=backend)
    assert listed(y) == [[[11, 22], [13, 24]]]


def test_out_is_also_the_operand_of_a_post_op(backend):
    """https://github.com/uxlfoundation/oneDNN/issues/1198"""
    a = np.array([[1, 2], [3, 4]], "f4")
    for primitive, x, y, shape in (
        (tb.matmul, a, a, (2, 2)),
        (tb.brgemm, [a[:, :1], a[:, 1:]], [a[:1], a[1:]], (2, 2)),
        (tb.conv, a[None], a[..., None], (1, 2, 2)),
    ):
        d = np.full(shape, 2, "f4")
        primitive(x, y, post_ops=[tb.Binary("mul", d)], out=d, backend=backend)
        assert d.ravel().tolist() == [14, 20, 30, 44]


def test_pairs_of_products_do_not_saturate_at_16_bits(backend):
    """https://github.com/pytorch/pytorch/issues/44939"""
    a, b = np.array([[250, 250]], "u1"), np.array([[100], [100]], "i1")
    assert listed(tb.matmul(a, b, backend=backend)) == [[50000]]
    assert listed(tb.brgemm([a], [b], backend=backend)) == [[50000]]
    assert listed(tb.conv(a[..., None], b[None], backend=backend)) == [[[50000]]]


@pytest.mark.parametrize("groups", [1, 2])
def test_padding_stands_for_zero_and_not_for_a_stored_zero(backend, groups):
    """https://github.com/apache/tvm/pull/4807"""
    x = tb.asarray(np.array([[[11, 12, 13]] * groups], "u1"), tb.Quant(1.0, 10))
    w = np.ones((groups, 1, 3), "i1")
    y = tb.conv(x, w, padding=1, groups=groups, backend=backend)
    assert listed(y) == [[[3, 6, 5]] * groups]


def test_an_empty_sum_is_zero(backend):
    """https://github.com/apache/tvm/issues/19578"""
    a, b = np.ones((2, 0), "f4"), np.ones((0, 3), "f4")
    for primitive, x, y, shape in (
        (tb.matmul, a, b, (2, 3)),
        (tb.brgemm, [a, a], [b, b], (2, 3)),
        (tb.brgemm, np.ones((0, 2, 4), "f4"), np.ones((0, 4, 3), "f4"), (2, 3)),
        (tb.conv, b[None], a[..., None], (1, 2, 3)),
    ):
        out = np.full(shape, np.nan, "f4")
        primitive(x, y, out=out, backend=backend)
        assert out.tobytes() == bytes(24)
