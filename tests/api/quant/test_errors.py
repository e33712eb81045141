"""A bad Quant, or a call that would drop one, gets an error and writes nothing."""

import numpy as np
import pytest

import tilebook as tb
from tests.support import TYPES

X = np.ones((4, 6), np.float32)
BAD_QUANTS = [
    ([1] * 6, 0, {"axis": 0}, r"(?s)6 values.*\(4, 6\) needs 4.*pass axis=1"),
    ([1, 2], 0, {}, "2 values.*no axis, block or mask"),
    ([], 0, {}, "0 values"),
    ([1] * 4, [1, 2], {"axis": 0}, "zero_point has 2 values.*needs 4"),
    (np.ones((3, 4)), 0, {"block": (1, 2)}, r"grid of \(4, 3\)"),
    ([1, np.nan], 0, {}, r"scale\[1\] is nan"),
    (1e300, 0, {}, "finite in f32"),
    ([1, 1, 0, 1], 0, {"axis": 0}, "scale number 2 is 0"),
    (1, 128, {}, "128, outside s8, which holds -128 to 127"),
    (1, 0.5, {}, "whole number"),
    (1, 0, {"mask": 4}, "mask=4 names an axis"),
    (1, 0, {"mask": -1}, "mask=-1 names an axis"),
    (1, 0, {"zero_point_mask": 4}, "zero_point_mask=4 names an axis"),
    (1, 0, {"axis": 2}, "axis"),
    (1, 0, {"axis": 0, "mask": 1}, "one thing twice"),
    (1, 0, {"groups": (1, 2)}, "needs a mask"),
    (1, 0, {"mask": 1, "groups": (1, 2)}, "mask=3"),
    (1, 0, {"block": (2,)}, "1 entries.*2 axes"),
    (1, 0, {"block": (0, 2)}, "below 1"),
    (1, 0, {"convention": "torch"}, "'onednn' or 'onnx'"),
]
BAD_CALLS = [
    ({"dtype": "s32"}, "not a type to find scales for"),
    ({"dtype": "u8"}, "contradicts out"),
    ({"dtype": "f8_e4m3", "symmetric": False}, "takes none"),
    ({"scale_dtype": "s8"}, "cannot hold scales"),
    ({"axis": 0, "quant": tb.Quant(1)}, "axis=0 would say how to find"),
    ({"layout": "ba"}, "contradicts out"),
    ({"mask": 7}, "names an axis"),
    ({"convention": "ONNX"}, "unknown"),
]


@pytest.fixture
def out():
    out = np.full(X.shape, -1, np.int8)
    yield out
    assert (out == -1).all()


@pytest.mark.parametrize(("scale", "point", "how", "message"), BAD_QUANTS)
def test_a_bad_quant(backend, out, scale, point, how, message):
    with pytest.raises(ValueError, match=message):
        tb.quantize(
            X, "s8", quant=tb.Quant(scale, point, **how), out=out, backend=backend
        )


@pytest.mark.parametrize(("how", "message"), BAD_CALLS)
def test_a_bad_search(out, how, message):
    with pytest.raises(ValueError, match=message):
        tb.quantize(X, **{"dtype": "s8", **how}, out=out, backend="reference")


@pytest.mark.parametrize(
    "call",
    [
        lambda: tb.Quant("1"),
        lambda: tb.Quant(None),
        lambda: tb.Quant([[1], [1, 2]]),
        lambda: tb.Quant(1j),
        lambda: tb.Quant(1, block=32),
        lambda: tb.Quant(1, saturate="no"),
        lambda: tb.Quant(np.ma.array([1, 2], mask=[0, 1]), axis=0),
        lambda: tb.quantize(X, "s8", quant=0.5),
        lambda: tb.quantize(X.astype(np.complex64), "s8"),
        lambda: tb.asarray(X > 0, tb.Quant(1)),
    ],
)
def test_wrong_types(call):
    with pytest.raises(TypeError):
        call()


def test_other_refusals(out):
    with pytest.raises(ValueError, match="float type f8_e4m3 takes none"):
        tb.quantize(X, "f8_e4m3", quant=tb.Quant(1, 1))
    with pytest.raises(ValueError, match="contradicts out"):
        tb.reorder(X, quant=tb.Quant(2), out=tb.asarray(out, tb.Quant(3)))
    with pytest.raises(ValueError, match="contradicts out"):
        tb.reorder(X, quant=tb.Quant(2), out=tb.asarray(out))
    with pytest.raises(ValueError, match="no range"):
        tb.Quant.from_range(1, -1, "u8")


def test_a_plan_takes_the_quant_of_out():
    out = tb.empty(tb.Layout(X.shape), "s8", tb.Quant(0.25))
    p = tb.plan(tb.quantize, X, "s8", out=out, backend="reference")
    assert (np.asarray(p.run()) == 4).all()
    assert (np.asarray(p.run(2 * X)) == 8).all()


def test_a_scale_of_0_can_be_read_and_moved():
    t = tb.asarray(np.int8([[1, 2], [3, 4]]), tb.Quant([0, 2], axis=0))
    moved = tb.reorder(t, "ba", backend="reference")
    values = tb.dequantize(moved, backend="reference")
    assert np.asarray(values).tolist() == [[0, 0], [6, 8]]


def test_numpy_and_dlpack_never_drop_scales():
    t = tb.asarray(np.ones((2, 2), np.float32), tb.Quant(2))
    for call in (np.exp, np.sum, lambda t: X[0, 0] + t, lambda t: np.exp(1, out=t)):
        with pytest.raises(TypeError, match="drop the scales"):
            call(t)
    with pytest.raises(BufferError, match="DLPack would drop"):
        np.from_dlpack(t)
    assert (np.asarray(t) == 1).all()


def test_a_quant_never_changes():
    scale = np.float32([1, 2])
    q = tb.Quant(scale, np.array([1, 2], TYPES["u4"]), axis=0)
    scale[:] = 0
    found = tb.quantize(X, "u8", axis=0, backend="reference").quant
    for quant in (q, found):
        for name in ("scale", "zero_point"):
            with pytest.raises(ValueError, match="read-only"):
                getattr(quant, name)[0] = 5
            with pytest.raises(AttributeError):
                setattr(quant, name, scale)
    assert q.scale.tolist() == [1, 2]


@pytest.mark.parametrize("found", [False, True])
@pytest.mark.parametrize("planned", [False, True])
def test_a_quant_made_for_another_type_warns_without_dtype(found, planned):
    x, how = np.array([0, 1.01, 30], "f4"), {"backend": "reference"}
    quant = tb.Quant.from_range(0, 20, "s8")
    if found:
        quant = tb.quantize(np.array([0, 20], "f4"), "s8", **how).quant
    how["quant"] = quant
    with pytest.warns(UserWarning, match="stored as f32. Pass dtype='s8'") as caught:
        y = tb.plan(tb.reorder, x, **how).run() if planned else tb.reorder(x, **how)
    assert [warning.filename for warning in caught] == [__file__]
    # Any other warning is an error here.
    assert np.array_equal(y, tb.reorder(x, dtype="f32", **how))
    assert np.array_equal(y, tb.reorder(x, out=np.empty(3, "f4"), **how))
    assert tb.reorder(x.astype("i1"), **how).dtype == np.int8
