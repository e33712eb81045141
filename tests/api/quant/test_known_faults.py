"""Faults of quantization that users met in other libraries."""

import numpy as np
import pytest

import tilebook as tb
from tests.quantization import F32
from tests.support import TYPES


def listed(t):
    return np.asarray(t).astype(F32).ravel().tolist()


def test_a_mask_of_two_bits_and_a_short_array_of_scales(backend):
    """https://github.com/uxlfoundation/oneDNN/issues/1678"""
    x, out = np.full((2, 2, 1), 8, F32), np.zeros((2, 2, 1), np.int8)
    tb.quantize(x, "s8", quant=tb.Quant([1, 2, 4, 8], mask=3), out=out, backend=backend)
    with pytest.raises(ValueError, match=r"2 values.*needs 4"):
        tb.quantize(x, "s8", quant=tb.Quant([1, 2], mask=3), out=out, backend=backend)
    assert listed(out) == [8, 4, 2, 1]


def test_a_short_last_group(backend):
    """https://github.com/microsoft/onnxruntime/pull/31152"""
    t = tb.asarray(np.int8([[1, 2, 3, 4, 5]]), tb.Quant([1, 10, 100], block=(1, 2)))
    assert listed(tb.dequantize(t, backend=backend)) == [1, 2, 30, 40, 500]


def test_an_odd_count_of_four_bit_values(backend):
    """https://github.com/onnx/onnx/issues/6160"""
    t = tb.quantize(F32([1, -2, -8]), "s4", quant=tb.Quant(1), backend=backend)
    assert t.data.tolist() == [0xE1, 0x08]
    assert listed(tb.dequantize(t, backend=backend)) == [1, -2, -8]


@pytest.mark.parametrize("src", ["f32", "f16"])
def test_ties(backend, src):
    """https://github.com/microsoft/onnxruntime/issues/25045"""
    x = np.array([0.5, 1.5, 2.5, -0.5, -1.5], TYPES[src])
    for q, expected in [
        (tb.Quant(1), [0, 2, 2, 0, -2]),
        (tb.Quant(1, 1), [2, 2, 4, 0, 0]),
        (tb.Quant(1, 1, convention="onnx"), [1, 3, 3, 1, -1]),
    ]:
        assert listed(tb.quantize(x, "s8", quant=q, backend=backend)) == expected


def test_saturation_reaches_the_lowest_value(backend):
    """https://github.com/microsoft/onnxruntime/issues/3442"""
    x = F32([-300, -128, 127, 300, 0])
    t = tb.quantize(x, "s8", quant=tb.Quant(1), backend=backend)
    assert listed(t) == [-128, -128, 127, 127, 0]


@pytest.mark.parametrize("name", ["s8", "f8_e4m3"])
def test_all_zeros_get_the_scale_1(backend, name):
    """https://github.com/onnx/onnx/issues/8437"""
    t = tb.quantize(np.zeros(3, F32), name, backend=backend)
    assert (t.quant.scale, listed(t)) == (1, [0, 0, 0])


def test_tiny_values_get_a_scale_whose_inverse_is_finite(backend):
    """https://github.com/ggml-org/llama.cpp/pull/7313"""
    x = F32([1e-37, -4e-38, 0])
    t = tb.quantize(x, "s8", backend=backend)
    scale = float(t.quant.scale)
    assert 0 < scale < 1e-37
    assert np.abs(np.asarray(t) * scale - x).max() <= scale / 2


def test_fp8_overflow(backend):
    """https://github.com/jax-ml/ml_dtypes/issues/260"""
    x = F32([460, 470, -10000])
    for q, expected in [
        (tb.Quant(1), [448, np.nan, np.nan]),
        (tb.Quant(1, saturate=True), [448, 448, -448]),
    ]:
        t = tb.quantize(x, "f8_e4m3", quant=q, backend=backend)
        np.testing.assert_equal(listed(t), expected)
