"""Pooling, with any window in any layout."""

from functools import partial

import numpy as np
import pytest
from hypothesis import strategies as st

import tilebook as tb
import tilebook_reference as ref
from tests.onnx_cases import node_cases
from tests.reductions import (
    Drawn,
    Variant,
    any_variant,
    assert_admitted,
    assert_right_on_any_threads,
    for_all,
    long_rows,
    windows,
)
from tests.support import assert_same_bits
from tilebook.problems.pooling import windows_of
from tilebook.testing import bounds
from tilebook.testing._strategies import shapes

VARIANTS = [
    Variant("max"),
    Variant("avg"),
    Variant("max", "u8", "u8"),
    Variant("max", "s32", "s32"),
    Variant("max", "s4", "u4"),
    Variant("avg", "bf16", "f16", "post_ops"),
    Variant("avg", "u8", "s8", "scales"),
]
IMAGES = shapes(min_rank=3, room=1000).filter(lambda shape: all(shape[2:]))


def holds(data, variant, backend):
    op, shape, case = variant.op, data.draw(IMAGES), Drawn(data, variant, backend)
    counts_pad = data.draw(st.booleans())
    how = data.draw(windows(shape[2:], wide_padding=op == "avg" and counts_pad))
    how["count_include_pad"] = counts_pad
    x = case.source(shape, wild=op == "max")
    call = partial(tb.pool, op, x, **how, dtype=variant.dst)
    case.check(call, bounds.pool(op, x, **how))


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_any_window_in_any_layout(backend, variant):
    for_all(lambda data: holds(data, variant, backend))


def test_any_op_and_types(free_backend):
    variants = any_variant(("max", "avg"))
    for_all(lambda data: holds(data, data.draw(variants), free_backend), 60)


def test_a_window_reads_and_divides_as_the_reference_does():
    def agree(data):
        size, counts_pad = data.draw(st.integers(1, 12)), data.draw(st.booleans())
        how = data.draw(windows([size], wide_padding=counts_pad))
        x = 2.0 ** np.arange(size).reshape(1, 1, size)
        (window,) = windows_of(x.shape, **how)
        reads = zip(*window.reads(), strict=True)
        sums = [x[0, 0, first :: window.dilation][:n].sum() for first, n in reads]
        expected = ref.pool("avg", x, **how, count_include_pad=counts_pad)
        assert_same_bits(sums / window.divisors(counts_pad), expected[0, 0])

    for_all(agree, 100)


@pytest.mark.usefixtures("restored_threads")
@pytest.mark.parametrize("tag", ["nchw", "nhwc"])
def test_one_large_window(backend, tag):
    x = long_rows((1, 3, 331, 307), tag)
    call = partial(tb.pool, "avg", x, x.shape[2:], backend=backend)
    assert_right_on_any_threads(call, bounds.pool("avg", x, x.shape[2:]))


@pytest.mark.parametrize(
    ("counts_pad", "expected"), [(True, [6, 18, 12]), (False, [9, 18, 24])]
)
def test_the_overhang_of_ceil_mode_never_counts(backend, counts_pad, expected):
    """https://github.com/microsoft/onnxruntime/issues/16203"""
    x = np.array([[[6, 12, 18, 24]]], "f4")
    how = {"ceil_mode": True, "count_include_pad": counts_pad, "backend": backend}
    y = tb.pool("avg", x, 3, stride=2, padding=1, **how)
    assert_same_bits(y, np.array([[expected]], "f4"))


@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_padding_is_never_the_maximum(backend, dtype):
    """https://github.com/uxlfoundation/oneDNN/pull/1677"""
    x = np.array([[[-3, -1, -2]]], dtype)
    y = tb.pool("max", x, 2, stride=1, padding=1, backend=backend)
    assert_same_bits(y, np.array([[[-3, -1, -1, -2]]], dtype))


@pytest.mark.parametrize("tag", ["ncw", "nwc"])
@pytest.mark.parametrize(
    ("odd", "rest"), [(0.0, -0.0), (np.nan, np.inf), (-np.inf, -np.inf)]
)
def test_one_element_wins_from_any_tap(backend, tag, odd, rest):
    x = np.where(np.eye(19), np.float32(odd), np.float32(rest))[None]
    y = tb.pool("max", tb.reorder(x, tag, backend="reference"), 19, backend=backend)
    assert_same_bits(y, np.full((1, 19, 1), odd, "f4"), any_nan=True)


def test_a_maximum_keeps_one_scale_and_the_layout(backend):
    stored = np.arange(48, dtype="u1").reshape(1, 3, 4, 4)
    x = tb.reorder(tb.asarray(stored, tb.Quant(0.5, 9)), "nhwc", backend="reference")
    y = tb.pool("max", x, 2, backend=backend)
    assert (y.quant, y.layout.tag) == (x.quant, "acdb")
    assert_same_bits(y, stored[..., 1::2, 1::2])


def test_the_padding_of_an_average_is_the_value_0(backend):
    x = tb.asarray(np.array([[[13, 16]]], "u1"), tb.Quant(1.0, 3))
    y = tb.pool("avg", x, 2, padding=1, dtype="s8", quant=tb.Quant(1), backend=backend)
    assert np.asarray(y).tolist() == [[[5, 6]]]  # 6.5 rounds to even


def test_a_plan_takes_other_inputs(backend):
    x = np.array([[[1, 5, 2, 0]]], "f4")
    plan = tb.plan(tb.pool, "max", x, [2], backend=backend)
    assert np.asarray(plan.run(-x)).tolist() == [[[-1, 0]]]
    assert np.asarray(plan.run()).tolist() == [[[5, 2]]]


def test_taps_in_the_padding_cost_nothing(backend):
    x = np.array([[[1, 5, 2]]], "f4")
    y = tb.pool("max", x, 2**31 - 1, stride=1, padding=2**30 - 1, backend=backend)
    assert np.asarray(y).tolist() == [[[5, 5, 5]]]


def _onnx_window(attributes, sizes):
    rank = len(sizes)
    taps = attributes.get("kernel_shape", sizes)
    stride, dilation = (attributes.get(k, [1] * rank) for k in ("strides", "dilations"))
    pads = attributes.get("pads", [0] * 2 * rank)
    padding = list(zip(pads[:rank], pads[rank:], strict=True))
    if (auto := attributes.get("auto_pad", b"")).startswith(b"SAME"):
        axes = zip(sizes, taps, stride, dilation, strict=True)
        totals = [(-(-n // s) - 1) * s + (k - 1) * d + 1 - n for n, k, s, d in axes]
        way = 1 if auto == b"SAME_UPPER" else -1
        padding = [(total // 2, total - total // 2)[::way] for total in totals]
    return {
        "kernel_size": taps,
        "stride": stride,
        "padding": padding,
        "dilation": dilation,
        "ceil_mode": bool(attributes.get("ceil_mode")),
        "count_include_pad": bool(attributes.get("count_include_pad")),
    }


@pytest.mark.parametrize(
    ("operator", "op", "count"),
    [
        ("MaxPool", "max", 15),
        ("AveragePool", "avg", 15),
        ("GlobalMaxPool", "max", 2),
        ("GlobalAveragePool", "avg", 2),
    ],
)
def test_onnx_node_cases(backend, operator, op, count):
    for attributes, (x,), (expected, *_) in node_cases(operator, at_least=count):
        how = _onnx_window(attributes, x.shape[2:])
        y = tb.pool(op, x, **how, backend=backend)
        if op == "max":
            assert_same_bits(y, expected)
        else:
            assert_admitted(bounds.pool(op, x, **how), y)
            if how["ceil_mode"] and how["count_include_pad"] and x.ndim == 5:
                # This case counts the overhang; ONNX Runtime and PyTorch do not.
                y, expected = (z[..., :-1, :-1, :-1] for z in (y, expected))
            # The cases that are written out have four decimals.
            np.testing.assert_allclose(y, expected, atol=1e-4, strict=True)
