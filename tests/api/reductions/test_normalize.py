"""Softmax, layer_norm and rms_norm, along any axes of any layout."""

from functools import partial

import numpy as np
import pytest
from hypothesis import strategies as st

import tilebook as tb
from tests.onnx_cases import node_cases
from tests.reductions import (
    LONG_ROWS,
    Drawn,
    Variant,
    any_variant,
    assert_admitted,
    assert_right_on_any_threads,
    for_all,
    long_rows,
    some_axes,
    values,
)
from tests.support import TYPES, assert_same_bits
from tilebook.testing import bounds
from tilebook.testing._strategies import shapes

OPS = {  # the primitive, and its bound
    "softmax": (tb.softmax, bounds.softmax),
    "log_softmax": (partial(tb.softmax, log=True), partial(bounds.softmax, log=True)),
    "layer_norm": (tb.layer_norm, bounds.layer_norm),
    "rms_norm": (tb.rms_norm, bounds.rms_norm),
}
VARIANTS = [
    *map(Variant, OPS),
    Variant("softmax", "bf16", "f16", "post_ops"),
    Variant("layer_norm", extras="affine"),
    Variant("layer_norm", "u8", "s8", "affine scales"),
    Variant("rms_norm", extras="affine"),
    Variant("rms_norm", "s4", "f4_e2m1"),
]


def holds(data, variant, backend):
    shape, case = data.draw(shapes(min_rank=1)), Drawn(data, variant, backend)
    axes = data.draw(some_axes(shape, at_least=1))
    arguments, how = [case.source(shape)], {"axis": axes[0]}
    if variant.op.endswith("norm"):
        how = {"axis": axes, "eps": data.draw(st.sampled_from((1e-5, 0.5, 0)))}
        row = tuple(shape[axis] for axis in sorted(a % len(shape) for a in axes))
        if "affine" in variant.extras:
            count = 2 if variant.op == "layer_norm" else 1
            arguments += [case.operand(row) for _ in range(count)]
    primitive, bound = OPS[variant.op]
    case.check(partial(primitive, *arguments, **how), bound(*arguments, **how))


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_any_axes_in_any_layout(backend, variant):
    for_all(lambda data: holds(data, variant, backend))


def test_any_op_and_types(free_backend):
    variants = any_variant(tuple(OPS))
    for_all(lambda data: holds(data, data.draw(variants), free_backend), 100)


@pytest.mark.usefixtures("restored_threads")
@pytest.mark.parametrize("op", ["softmax", "layer_norm"])
@pytest.mark.parametrize(("shape", "tag", "axis"), LONG_ROWS)
def test_long_rows(backend, op, shape, tag, axis):
    x, (primitive, bound) = long_rows(shape, tag), OPS[op]
    call = partial(primitive, x, axis=axis, backend=backend)
    assert_right_on_any_threads(call, bound(x, axis=axis))


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("tag", ["ab", "ba", "aB8b"])
def test_in_place(backend, op, tag):
    x = tb.reorder(values((19, 37), "f32", 0), tag, backend="reference")
    primitive, bound = OPS[op]
    allowed = bound(x)
    assert primitive(x, out=x, backend=backend) is x
    assert_admitted(allowed, x)


@pytest.mark.parametrize("run", [64, 5000, 200_000])
@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_after_whole_blocks_of_minus_infinity(backend, run, axis):
    """https://github.com/flashinfer-ai/flashinfer/pull/1178"""
    row = np.array([-np.inf] * run + [0, 1], "f4")
    x = np.stack([row, row], 1 - axis)
    y = np.moveaxis(np.asarray(tb.softmax(x, axis, backend=backend)), axis, 1)
    assert not y[:, :run].any()
    np.testing.assert_allclose(y[:, run:], [[0.2689414, 0.7310586]] * 2, rtol=1e-6)


@pytest.mark.parametrize(
    ("x", "expected"), [([3e8] * 3, [-1.0986123] * 3), ([0, -200], [0, -200])]
)
def test_log_softmax_of_large_logits(backend, x, expected):
    """https://github.com/pytorch/pytorch/issues/11752"""
    y = tb.softmax(np.array(x, "f4"), log=True, backend=backend)
    np.testing.assert_allclose(y, expected, rtol=1e-6, atol=1e-37)


@pytest.mark.parametrize(
    ("x", "expected"),
    [([30000, 30001, 30002], [-1.2247357, 0, 1.2247357]), ([777] * 256, [0] * 256)],
)
def test_layer_norm_with_a_large_mean(backend, x, expected):
    """https://github.com/pytorch/pytorch/issues/51102"""
    y = tb.layer_norm(np.array(x, "f4"), backend=backend)
    np.testing.assert_allclose(y, expected, rtol=1e-6)


@pytest.mark.parametrize("log", [False, True])
def test_a_bad_row_is_nan_and_spoils_no_other(backend, log):
    x = np.zeros((4, 40), "f4")
    x[0], x[1, 33], x[2, 5] = -np.inf, np.inf, np.nan
    y = np.asarray(tb.softmax(x, log=log, backend=backend))
    assert np.isnan(y[:3]).all()
    np.testing.assert_allclose(np.exp(y[3]) if log else y[3], 1 / 40, rtol=2e-6)


def test_a_weight_may_be_quantized_and_a_bias_a_number(backend):
    x = values((3, 2, 4), "f32", 0)
    stored = np.arange(12, dtype="i1").reshape(3, 4)
    weight = tb.asarray(stored, tb.Quant([1, -2, 3], axis=0))
    y = tb.layer_norm(x, weight, 0.5, axis=(2, 0), backend=backend)
    plain = stored * np.array([[1], [-2], [3]], "f4")
    assert_admitted(bounds.layer_norm(x, plain, 0.5, axis=(0, 2)), y)


@pytest.mark.parametrize("primitive", [tb.softmax, tb.layer_norm, tb.rms_norm])
def test_a_plan_takes_other_inputs(backend, primitive):
    x, other = (values((3, 5), "f32", seed) for seed in (0, 1))
    plan = tb.plan(primitive, x, axis=0, backend=backend)
    assert_same_bits(plan.run(other), primitive(other, axis=0, backend=backend))
    assert_same_bits(plan.run(), primitive(x, axis=0, backend=backend))


@pytest.mark.parametrize(
    ("operator", "op"),
    [
        ("Softmax", "softmax"),
        ("LogSoftmax", "log_softmax"),
        ("LayerNormalization", "layer_norm"),
        ("RMSNormalization", "rms_norm"),
    ],
)
def test_onnx_node_cases(backend, operator, op):
    primitive, bound = OPS[op]
    for attributes, inputs, (expected, *_) in node_cases(operator, at_least=7):
        *inputs, expected = (x.astype("f4") for x in (*inputs, expected))  # from f64
        how = {"axis": attributes.get("axis", -1)}
        if op.endswith("norm"):  # ONNX's axis is the first of the row's
            axes = range(inputs[0].ndim)[how["axis"] :]
            how = {"axis": axes, "eps": attributes.get("epsilon", 1e-5)}
        y = primitive(*inputs, **how, backend=backend)
        assert_admitted(bound(*inputs, **how), y)
        np.testing.assert_allclose(y, expected, 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize(
    ("src", "quant", "expected"),
    [("bf16", None, "bf16"), ("s8", None, "f32"), ("f16", tb.Quant(2), "f32")],
)
def test_the_default_type_and_layout(src, quant, expected):
    x = tb.reorder(np.ones((2, 9), TYPES[src]), "aB4b", backend="reference")
    y = tb.softmax(tb.asarray(x, quant), backend="reference")
    assert (y.dtype, y.layout, y.quant) == (TYPES[expected], x.layout, None)
