"""Binary and post-ops say what is wrong, and write nothing when they refuse."""

import numpy as np
import pytest

import tilebook as tb


def ones(*shape, dtype="f4"):
    return np.ones(shape, dtype)


X = ones(2, 16, 5, 4)
RELU = tb.Eltwise("relu")


def after(rhs):
    return {"post_ops": [RELU, tb.Binary("add", rhs)]}


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"op": "ad"}, ValueError, "Did you mean 'add'"),
        ({"op": "prelu"}, ValueError, "op='prelu'"),
        ({"op": np.add}, TypeError, "op must be"),
        ({"b": ones(3, 4)}, ValueError, "axis 2"),
        ({"b": ones(16)}, ValueError, r"b has one value a channel.*\(16, 1, 1\)"),
        ({"a": ones(16)}, ValueError, r"a has one value a channel.*\(16, 1, 1\)"),
        ({"b": ones(3, 1, 1, 1, 1)}, ValueError, "out"),
        ({"a": ones(4, dtype="f8")}, TypeError, "a has the type f64.*tb.reorder"),
        ({"b": ones(4, dtype="i8")}, TypeError, "b has the type s64"),
        ({"b": ones(4, dtype=bool)}, TypeError, "b has the type bool"),
        ({"a": 1, "b": X.astype("f8")}, TypeError, "b has the type f64"),
        ({"b": None}, TypeError, "None"),
        ({"b": 10**400}, ValueError, "too large"),
        ({"dtype": "u8"}, ValueError, "dtype"),
        ({"layout": "nhwc"}, ValueError, "layout"),
        ({"post_ops": RELU}, TypeError, "must be a list"),
        ({"post_ops": X}, TypeError, "must be a list"),
        ({"post_ops": [RELU, "relu"]}, TypeError, r"post_ops\[1\]"),
        ({"post_ops": [RELU] * 33}, ValueError, "33 entries; the limit is 32"),
        (after(ones(16)), ValueError, r"post_ops\[1\].rhs has one value a channel"),
        (after(ones(1, 2, 16, 5, 4)), ValueError, "axis 0"),
        (after(ones(4, dtype="f8")), TypeError, r"post_ops\[1\].rhs has the type f64"),
    ],
)
def test_a_refusal_writes_nothing(change, error, message):
    out = np.full(X.shape, 7, "f4")
    with pytest.raises(error, match=message):
        tb.binary(**{"op": "add", "a": X, "b": X, **change}, out=out)
    assert (out == 7).all()


def test_shapes_are_shown_aligned():
    with pytest.raises(ValueError, match="does not broadcast") as caught:
        tb.binary("add", X, ones(3, 4))
    assert str(caught.value).splitlines()[1:4] == [
        "  a     2  16   5   4",
        "  b             3   4",
        "                ^ axis 2",
    ]
    assert "channel" not in str(caught.value)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tb.reorder(ones(1), **after(ones(3))), ValueError, "the result's"),
        (lambda: tb.reorder(X, post_ops=[tb.Sum()]), ValueError, "Pass out"),
        (lambda: tb.reorder(X, post_ops=X), TypeError, "must be a list"),
        (lambda: tb.reorder(X.astype("f8"), post_ops=[RELU]), TypeError, "f64"),
        (lambda: tb.binary("add", X, X, dtype="f64"), TypeError, "f64"),
        (lambda: tb.Eltwise("gelu"), ValueError, "Did you mean"),
        (lambda: tb.Eltwise("relu", "0"), TypeError, "alpha"),
        (lambda: tb.Binary("pow", 2), ValueError, "op='pow'"),
        (lambda: tb.Sum(zero_point=3), ValueError, "stored=True"),
        (lambda: tb.Sum(zero_point=0.5, stored=True), TypeError, "zero_point"),
        (lambda: tb.Sum(zero_point=2**31, stored=True), ValueError, "s32"),
    ],
)
def test_bad_post_ops(call, error, message):
    with pytest.raises(error, match=message):
        call()
