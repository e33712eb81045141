"""ONNX's own node cases for matrix products and convolutions."""

import numpy as np

import tilebook as tb
from tests.onnx_cases import node_cases
from tests.support import assert_same_bits


def quantized(stored, scale=1.0, zero_point=0):
    """Any table that ONNX's cases have goes by axis 0."""
    count = max(np.size(scale), np.size(zero_point))
    return tb.asarray(
        stored, tb.Quant(scale, zero_point, axis=0 if count > 1 else None)
    )


def requantized(scale, zero_point):
    quant = tb.Quant(scale, zero_point, convention="onnx")
    return {"dtype": zero_point.dtype, "quant": quant}


def conv_options(attributes, x, w):
    rank = x.ndim - 2
    stride, pads = (
        attributes.get("strides", [1] * rank),
        attributes.get("pads", [0] * 2 * rank),
    )
    padding = list(zip(pads[:rank], pads[rank:], strict=True))
    if "auto_pad" in attributes:
        assert attributes["auto_pad"] == b"SAME_LOWER"
        totals = (
            (np.array(x.shape[2:]) - 1) // stride * stride + w.shape[2:] - x.shape[2:]
        )
        padding = [(total - total // 2, total // 2) for total in totals]
    dilation, groups = attributes.get("dilations", 1), attributes.get("group", 1)
    return {
        "stride": stride,
        "padding": padding,
        "dilation": dilation,
        "groups": groups,
    }


def test_matmul(backend):
    for _, (a, b), (output,) in node_cases("MatMul", 3):
        result = np.asarray(tb.matmul(a, b, backend=backend))
        assert (result.shape, result.dtype) == (output.shape, output.dtype)
        # Both are within about K * 2**-24 * |a| @ |b| of the truth.
        assert (
            abs(result - output) <= (a.shape[-1] + 1) * 2**-23 * (abs(a) @ abs(b))
        ).all()


def test_matmul_integer(backend):
    for _, (a, b, a_zero, b_zero), (output,) in node_cases("MatMulInteger", 1):
        x, y = quantized(a, 1.0, a_zero), quantized(b, 1.0, b_zero)
        assert_same_bits(tb.matmul(x, y, dtype="s32", backend=backend), output)


def test_qlinear_matmul(backend):
    for _, inputs, (output,) in node_cases("QLinearMatMul", 8):
        a, b, result = quantized(*inputs[:3]), quantized(*inputs[3:6]), inputs[6:]
        assert_same_bits(
            tb.matmul(a, b, **requantized(*result), backend=backend), output
        )


def test_conv(backend):
    for attributes, (x, w), (output,) in node_cases("Conv", 6):
        options = conv_options(attributes, x, w)
        assert_same_bits(tb.conv(x, w, **options, backend=backend), output)


def test_conv_integer(backend):
    for attributes, (x, w, x_zero, *w_zero), (output,) in node_cases("ConvInteger", 2):
        factors = quantized(x, 1.0, x_zero), quantized(w, 1.0, *w_zero)
        options = conv_options(attributes, x, w)
        assert_same_bits(
            tb.conv(*factors, **options, dtype="s32", backend=backend), output
        )


def test_qlinear_conv(backend):
    for attributes, inputs, (output,) in node_cases("QLinearConv", 1):
        x, w = quantized(*inputs[:3]), quantized(*inputs[3:6])
        options = conv_options(attributes, inputs[0], inputs[3]) | requantized(
            *inputs[6:]
        )
        assert_same_bits(tb.conv(x, w, **options, backend=backend), output)
