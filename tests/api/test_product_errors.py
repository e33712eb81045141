"""Matmul, brgemm and conv say what is wrong, and write nothing when they refuse."""

import numpy as np
import pytest

import tilebook as tb


def ones(*shape, dtype="f4"):
    return np.ones(shape, dtype)


def assert_refused(primitive, shape, arguments, error, message):
    out = np.full(shape, 7, "f4")
    with pytest.raises(error, match=message):
        primitive(**{"out": out, "backend": "reference", **arguments})
    assert (out == 7).all()


LONG_GROUPS = tb.asarray(
    ones(20_000, 4, dtype="i1"), tb.Quant([1, 2], block=(10_000, None))
)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"b": ones(5, 4)}, ValueError, r"\(2, 3\) has K=3.*\(5, 4\) has K=5"),
        ({"b": ones(4, 3)}, ValueError, "pass its transpose"),
        ({"b": ones(4)}, ValueError, "K=4"),
        ({"a": np.float32(2)}, ValueError, "a has no axes.*tb.binary"),
        ({"b": 2}, ValueError, "b has no axes.*tb.binary"),
        ({"a": ones(2, 2, 3), "b": ones(5, 3, 4)}, ValueError, "b's batch.*a's batch"),
        ({"a": ones(2, 3, dtype="f8")}, TypeError, "a has the type f64.*tb.reorder"),
        ({"b": ones(3, 4, dtype="i8")}, TypeError, "b has the type s64"),
        ({"b": None}, TypeError, "None"),
        ({"bias": ones(2)}, ValueError, r"bias of shape \(2,\) does not broadcast"),
        ({"bias": ones(5, 2, 4)}, ValueError, "bias of shape"),
        ({"bias": ones(4, dtype="f8")}, TypeError, "bias has the type f64"),
        (
            {"bias": 1, "post_ops": [tb.Binary("add", ones(3))]},
            ValueError,
            r"post_ops\[0\]",
        ),
        ({"post_ops": [tb.Sum()], "out": None}, ValueError, "Pass out"),
        ({"dtype": "f64", "out": None}, TypeError, "dtype has the type f64"),
        ({"dtype": "s8"}, ValueError, "dtype"),
        ({"out": ones(4, 2)}, ValueError, r"\(4, 2\)"),
        ({"out": np.broadcast_to(ones(4), (2, 4))}, ValueError, "out"),
        ({"quant": 0.5}, TypeError, "quant must be a Quant"),
        ({"quant": tb.Quant([1, 2, 3], axis=1)}, ValueError, "3 values.*needs 4"),
        (
            {"a": ones(2, 20_000, dtype="u1"), "b": LONG_GROUPS},
            ValueError,
            "at most 8192",
        ),
    ],
)
def test_matmul(change, error, message):
    arguments = {"a": ones(2, 3), "b": ones(3, 4), **change}
    assert_refused(tb.matmul, (2, 4), arguments, error, message)


A, B = ones(2, 3), ones(3, 4)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"a_blocks": [A]}, ValueError, "a_blocks has 1 blocks, but b_blocks has 2"),
        (
            {"a_blocks": ones(3, 2, 3), "b_blocks": ones(2, 3, 4)},
            ValueError,
            "3 blocks",
        ),
        ({"a_blocks": [], "b_blocks": []}, ValueError, "0 blocks.*arrays of 3 axes"),
        ({"a_blocks": [A] * 1025}, ValueError, "1025 blocks.*1 to 1024"),
        ({"a_blocks": A}, TypeError, r"a_blocks must be a list.*\[matrix\]"),
        ({"a_blocks": A, "b_blocks": B}, ValueError, r"a_blocks has shape \(2, 3\)"),
        ({"a_blocks": iter([A, A])}, TypeError, "a_blocks must be a list"),
        ({"a_blocks": [A, ones(3)]}, ValueError, r"a_blocks\[1\] has shape \(3,\)"),
        ({"b_blocks": [B, ones(5, 4)]}, ValueError, r"b_blocks\[1\].*K=5"),
        ({"b_blocks": [B, ones(3, 5)]}, ValueError, "one M and one N"),
        ({"b_blocks": [B, B.astype("f2")]}, ValueError, r"b_blocks\[1\] holds f16"),
        ({"b_blocks": [B.astype("f8")] * 2}, TypeError, r"b_blocks\[0\] has the type"),
        ({"c": ones(4)}, ValueError, r"c has shape \(4,\).*bias"),
        ({"c": ones(4), "beta": 0}, ValueError, r"c has shape \(4,\)"),
        ({"c": ones(2, 4, dtype="i4")}, TypeError, "c is a tensor of s32"),
        ({"c": tb.asarray(ones(2, 4), tb.Quant(2.0))}, TypeError, "c is a quantized"),
        ({"alpha": "2"}, TypeError, "alpha must be a number"),
        ({"beta": ones(4)}, TypeError, "beta must be a number"),
    ],
)
def test_brgemm(change, error, message):
    arguments = {"a_blocks": [A, A], "b_blocks": [B, B], **change}
    assert_refused(tb.brgemm, (2, 4), arguments, error, message)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": ones(4, 5, 6)}, ValueError, "3 axes.*has 4.*even for one image"),
        ({"x": ones(1, 5, 6, 4)}, ValueError, "5 channels.*takes 4.*channels last"),
        ({"x": ones(1, 8, 5, 6)}, ValueError, "fit groups=2"),
        ({"x": ones(1, 4, 5, 2)}, ValueError, "axis 3, 3 taps.*size 2"),
        ({"x": ones(1, 4, 5, 6, dtype="f8")}, TypeError, "x has the type f64"),
        ({"w": ones(2, 4)}, ValueError, "1 to 3 axes"),
        ({"w": ones(2, 4, 1, 1, 1, 1)}, ValueError, "1 to 3 axes"),
        ({"w": ones(2, 4, 0, 3)}, ValueError, "at least one tap"),
        ({"groups": 3}, ValueError, "groups=3 does not divide the 2 outputs"),
        ({"groups": 0}, ValueError, "groups=0"),
        ({"groups": 1.5}, TypeError, "groups"),
        ({"stride": 0}, ValueError, "stride=0.*at least 1"),
        ({"stride": (1, 1, 1)}, ValueError, "one number or 2"),
        ({"stride": 2**31}, ValueError, r"below 2\*\*31"),
        ({"stride": 1.5}, TypeError, "stride"),
        ({"stride": "same"}, TypeError, "stride"),
        ({"stride": [[1, 1], [1]]}, TypeError, "stride"),
        ({"dilation": 0}, ValueError, "dilation=0.*at least 1"),
        ({"dilation": 3}, ValueError, "axis 2.*dilation 3 span 7"),
        ({"padding": -1}, ValueError, "padding=-1.*at least 0"),
        ({"padding": (1, 1, 1, 1)}, ValueError, "4 entries.*2 axes"),
        ({"padding": [(1, 1, 1), 0]}, ValueError, "padding"),
        ({"padding": "full"}, ValueError, "padding='full'"),
        ({"padding": "same", "stride": 2}, ValueError, "a stride of 1"),
        ({"padding": None}, TypeError, "padding"),
        ({"padding": 2**31 - 1, "out": None}, (ValueError, MemoryError), "shape|bytes"),
        ({"bias": ones(4)}, ValueError, r"bias has shape \(4,\).*2 channels"),
        ({"post_ops": [tb.Binary("add", ones(2))]}, ValueError, r"\(2, 1, 1\)"),
        ({"layout": "nhwc"}, ValueError, "layout"),
        ({"layout": "abc", "out": None}, ValueError, "abc"),
    ],
)
def test_conv(change, error, message):
    arguments = {"x": ones(1, 4, 5, 6), "w": ones(2, 4, 3, 3), **change}
    assert_refused(tb.conv, (1, 2, 3, 4), arguments, error, message)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"primitive": "convolution"}, ValueError, "not one of matmul brgemm conv"),
        ({"w": ones(4)}, ValueError, r"w has shape \(4,\)"),
        ({"w": ones(3, 4, dtype="f8")}, TypeError, "w has the type f64"),
        ({"groups": 2}, ValueError, "primitive='conv'"),
        ({"primitive": "conv"}, ValueError, "1 to 3 axes"),
        ({"src_dtype": "f64"}, TypeError, "src_dtype has the type f64"),
    ],
)
def test_pack_weights(change, error, message):
    with pytest.raises(error, match=message):
        tb.pack_weights(**{"w": ones(3, 4), **change})
