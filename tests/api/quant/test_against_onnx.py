"""ONNX's own node cases. Of their types we lack int2 and uint2."""

import numpy as np

import tilebook as tb
from tests.onnx_cases import node_cases
from tests.support import THOROUGH, TYPES, assert_same_bits


def cases_in_our_types(operator, at_least):
    cases = []
    for attributes, inputs, outputs in node_cases(operator, at_least):
        lacking = {x.dtype for x in inputs + outputs}.difference(TYPES.values())
        assert {dtype.name for dtype in lacking} <= {"int2", "uint2"}
        cases += [] if lacking else [(attributes, inputs, outputs)]
    assert len(cases) >= at_least
    return cases


def quant(attributes, x, scale, zero_point=0):
    axis, how = attributes.get("axis", 1), {}
    if size := attributes.get("block_size"):
        how["block"] = [size if a == axis else 1 for a in range(x.ndim)]
    elif scale.size > 1:
        how["axis"] = axis
    saturate = bool(attributes.get("saturate", 1))
    return tb.Quant(scale, zero_point, convention="onnx", saturate=saturate, **how)


def share(cases, backend):
    """Each case compiles a kernel, so by default a fast back end takes a quarter."""
    if THOROUGH or backend == "reference":
        return cases
    return cases[2 if backend == "opencl" else 1 :: 4]


def test_quantize_linear(backend):
    cases = cases_in_our_types("QuantizeLinear", at_least=11)
    for attributes, inputs, (y,) in share(cases, backend):
        q = quant(attributes, *inputs)
        if y.dtype == TYPES["f4_e2m1"]:
            # The one difference: here ONNX adds its zero point of 0, which turns -0
            # into 0. We keep the sign, as ml_dtypes does.
            y = np.where(inputs[0] == 0, inputs[0].astype(y.dtype), y)
        assert_same_bits(tb.quantize(inputs[0], y.dtype, quant=q, backend=backend), y)


def test_dequantize_linear(backend):
    cases = cases_in_our_types("DequantizeLinear", at_least=12)
    for attributes, inputs, (y,) in share(cases, backend):
        t = tb.asarray(inputs[0], quant(attributes, *inputs))
        assert_same_bits(tb.dequantize(t, y.dtype, backend=backend), y)


def test_dynamic_quantize_linear(backend):
    cases = cases_in_our_types("DynamicQuantizeLinear", at_least=3)
    for _, (x,), (y, scale, zero_point) in cases:
        t = tb.quantize(x, "u8", convention="onnx", backend=backend)
        assert_same_bits(t, y)
        assert_same_bits(t.quant.zero_point, zero_point)
        assert_same_bits(t.quant.scale, scale)
