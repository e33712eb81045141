"""Reduce, along any axes of any layout."""

from functools import partial

import numpy as np
import pytest
from hypothesis import assume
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
)
from tests.support import TYPES, assert_same_bits
from tilebook.testing import bounds
from tilebook.testing._strategies import shapes

NORMS = ("norm_lp_max", "norm_lp_sum", "norm_lp_power_p_max", "norm_lp_power_p_sum")
OPS = ("sum", "mean", "max", "min", "mul", *NORMS)
VARIANTS = [
    *map(Variant, ("sum", "mean", "max", "min", "mul", "norm_lp_sum")),
    Variant("norm_lp_power_p_max", "bf16", "f16", "post_ops"),
    Variant("sum", "s8", "s32"),
    Variant("max", "s4", "s4"),
    Variant("mean", "u8", "s8", "scales"),
]


def holds(data, variant, backend):
    op, shape, case = variant.op, data.draw(shapes()), Drawn(data, variant, backend)
    how = {"axis": data.draw(some_axes(shape)), "keepdims": data.draw(st.booleans())}
    if op in NORMS:
        powers = (2, 1, 2.5) if op == "norm_lp_sum" else (2,)
        how["p"] = data.draw(st.sampled_from(powers))
        how["eps"] = data.draw(st.sampled_from((0, 30)))
    compares = op in ("max", "min")
    assume(not compares or all(shape[axis] for axis in how["axis"]))
    x = case.source(shape, wild=compares or variant.src == "s32")
    call = partial(tb.reduce, op, x, **how, dtype=variant.dst)
    case.check(call, bounds.reduce(op, x, **how))


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_any_axes_in_any_layout(backend, variant):
    for_all(lambda data: holds(data, variant, backend))


def test_any_op_and_types(free_backend):
    for_all(lambda data: holds(data, data.draw(any_variant(OPS)), free_backend), 100)


@pytest.mark.usefixtures("restored_threads")
@pytest.mark.parametrize(("shape", "tag", "axis"), LONG_ROWS)
def test_long_rows(backend, shape, tag, axis):
    x = long_rows(shape, tag)
    call = partial(tb.reduce, "sum", x, axis, backend=backend)
    assert_right_on_any_threads(call, bounds.reduce("sum", x, axis))


@pytest.mark.parametrize("axis", [0, 1])
def test_whole_numbers_sum_and_divide_exactly(backend, axis):
    x = np.random.default_rng(0).integers(-99, 100, (49, 147)).astype("f4")
    assert_same_bits(tb.reduce("sum", x, axis, backend=backend), x.sum(axis))
    mean = x.sum(axis) / np.float32(x.shape[axis])
    assert_same_bits(tb.reduce("mean", x, axis, backend=backend), mean)


def test_integers_never_pass_through_f32(backend):
    x = np.array([[2**24, 2**24 + 1], [2**31 - 1, 2]], "i4")
    total, largest = (tb.reduce(op, x, 1, backend=backend) for op in ("sum", "max"))
    assert_same_bits(total, np.array([2**25 + 1, 1 - 2**31], "i4"))
    assert_same_bits(largest, np.array([2**24 + 1, 2**31 - 1], "i4"))


@pytest.mark.parametrize(("op", "sign"), [("max", 1), ("min", -1)])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("odd", "rest"), [(0.0, -0.0), (np.nan, np.inf), (-2, -3)])
def test_one_element_wins_from_any_place(backend, op, sign, axis, odd, rest):
    x = np.where(np.eye(37), np.float32(odd), np.float32(rest)) * np.float32(sign)
    y = tb.reduce(op, x, axis, backend=backend)
    assert_same_bits(y, x.diagonal(), any_nan=True)


@pytest.mark.parametrize(("op", "value"), [("sum", 0), ("mul", 1), ("mean", np.nan)])
def test_empty_rows(backend, op, value):
    y = tb.reduce(op, np.ones((3, 0), "f4"), 1, backend=backend)
    assert_same_bits(y, np.full(3, value, "f4"), any_nan=True)


@pytest.mark.parametrize("scale", [0.5, -0.5])
@pytest.mark.parametrize("axis", [None, 1])
def test_a_maximum_keeps_one_scale(backend, scale, axis):
    x = tb.asarray(np.array([[7, 200, 9], [3, 2, 1]], "u1"), tb.Quant(scale, 3))
    y = tb.reduce("max", x, axis, backend=backend)
    assert y.quant == x.quant
    pick = np.max if scale > 0 else np.min
    assert_same_bits(y, pick(np.asarray(x), axis))


def test_out_may_be_a_part_of_x(backend):
    x = np.arange(12, dtype="f4").reshape(3, 4)
    expected = x.sum(0)
    tb.reduce("sum", x, 0, out=x[0], backend=backend)
    assert_same_bits(x[0], expected)


def test_a_plan_takes_other_inputs(backend):
    x = np.ones((3, 4), "f4")
    plan = tb.plan(tb.reduce, "sum", x, [0], backend=backend)
    assert np.asarray(plan.run(2 * x)).tolist() == [6] * 4
    assert np.asarray(plan.run()).tolist() == [3] * 4


@pytest.mark.parametrize(
    ("operator", "op", "how"),
    [
        ("ReduceSum", "sum", {}),
        ("ReduceMean", "mean", {}),
        ("ReduceMax", "max", {}),
        ("ReduceMin", "min", {}),
        ("ReduceProd", "mul", {}),
        ("ReduceL1", "norm_lp_sum", {"p": 1}),
        ("ReduceL2", "norm_lp_sum", {}),
        ("ReduceSumSquare", "norm_lp_power_p_sum", {}),
    ],
)
def test_onnx_node_cases(backend, operator, op, how):
    for attributes, (x, *axes), (expected,) in node_cases(operator, at_least=8):
        axis = tuple(axes[0]) if axes and axes[0].size else None
        axis = () if axis is None and attributes.get("noop_with_empty_axes") else axis
        options = {"axis": axis, "keepdims": bool(attributes["keepdims"]), **how}
        x = x.astype("f4")  # some cases are of bool
        if op in ("max", "min") and not x.size and expected.size:
            with pytest.raises(ValueError, match="is empty"):  # ONNX gives infinity
                tb.reduce(op, x, **options, backend=backend)
            continue
        y = tb.reduce(op, x, **options, backend=backend)
        assert_admitted(bounds.reduce(op, x, **options), y)
        np.testing.assert_allclose(y, expected.astype("f4"), 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize(
    ("op", "src", "quant", "expected"),
    [
        ("sum", "bf16", None, "bf16"),
        ("sum", "u4", None, "s32"),
        ("sum", "s8", tb.Quant(2), "f32"),
        ("mean", "u8", None, "f32"),
        ("mul", "s32", None, "f32"),
        ("min", "s4", None, "s4"),
        ("max", "s8", tb.Quant([1, 2], axis=0), "f32"),
    ],
)
def test_the_default_type(op, src, quant, expected):
    x = tb.asarray(np.ones((2, 3), TYPES[src]), quant)
    y = tb.reduce(op, x, 1, backend="reference")
    assert (y.dtype, y.quant) == (TYPES[expected], None)


@pytest.mark.parametrize(
    ("axis", "keepdims", "tag"),
    [((2, 3), True, "aBcd8b"), (0, False, "Abc8a"), (1, True, "abcd")],
)
def test_the_default_layout(axis, keepdims, tag):
    x = tb.reorder(np.ones((2, 9, 3, 3), "f4"), "nChw8c", backend="reference")
    y = tb.reduce("sum", x, axis, keepdims=keepdims, backend="reference")
    assert y.layout.tag == tag
