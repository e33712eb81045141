"""`check_quantize` passes right quantizers, and names the faults of wrong ones."""

from functools import partial
from itertools import product
from xml.etree import ElementTree

import gguf
import numpy as np
import pytest

import tilebook as tb
from tests.support import THOROUGH, TYPES
from tests.testing.c_kernels import faults
from tilebook.testing import check_quantize

NAMES = ["s8", "u8", "s4", "u4", "f8_e4m3", "f8_e5m2", "f4_e2m1"]
BLOCKS = [(None, None), (1, 32), (None, 1), (3, 5)]
SCHEMES = list(product(NAMES, BLOCKS, ["f32", "f16", "bf16", "e8m0"]))
f32 = np.float32


@pytest.mark.parametrize("scheme", SCHEMES if THOROUGH else SCHEMES[::15], ids=str)
@pytest.mark.parametrize("convention", ["onednn", "onnx"])
def test_the_library_passes_and_its_convention_is_named(scheme, convention):
    options = dict(zip(("dtype", "block", "scale_dtype"), scheme, strict=True))
    fn = partial(tb.quantize, **options, convention=convention, backend="reference")
    assert repr(convention) in check_quantize(fn, **options, strict=True).diagnosis
    check_quantize(fn, **options, convention=convention, strict=True)


def test_an_offset_is_not_overlooked():
    def shifted(x):
        t = tb.quantize(x, "s8", backend="reference")
        return tb.asarray(np.asarray(t), tb.Quant(t.quant.scale, offset=1))

    report = check_quantize(shifted, dtype="s8")
    assert not report
    assert "no offset is checked" in str(report)


def in_c(library, names, **options):
    fn = partial(library.quantize_s4, faults(names))
    arguments = "rows columns x out out_scale"
    return check_quantize(fn, arguments, dtype="s4", block=(1, 32), **options)


def test_a_right_quantizer_in_c_that_divides(c_library):
    assert "convention='onnx'" in in_c(c_library, "DIVIDES", strict=True).diagnosis
    report = in_c(c_library, "DIVIDES", convention="onednn")
    assert report.cause == "divide or reciprocal"
    assert "convention='onnx'" in report.diagnosis
    x, scale = report.inputs["x"], report.inputs["scale"]
    assert (report.results["actual"] == np.rint(x / scale)).all()
    assert (report.results["wanted"] == np.rint(x * (1 / scale))).all()


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("SWAPS_NIBBLES", "swapped nibbles"),
        ("TRUNCATES", "truncation"),
        ("TIES_AWAY", "ties away from zero"),
        ("NO_ZERO_CHECK", "block of zeros"),
        ("WHOLE_GROUPS_ONLY", "short last group"),
        ("READS_WHOLE_GROUP", "short last group"),
        ("NO_FABS TIES_AWAY", "maximum without abs and ties away from zero"),
        (
            "SWAPS_NIBBLES TIES_AWAY NO_ZERO_CHECK WHOLE_GROUPS_ONLY",
            "swapped nibbles and ties away from zero and block of zeros and short last "
            "group",
        ),
    ],
)
def test_faults_in_c(c_library, names, cause):
    report = in_c(c_library, names)
    assert report.cause == cause
    assert len(str(report).splitlines()) <= 12
    ElementTree.fromstring(report._repr_html_())


def test_a_quantizer_may_need_whole_groups(c_library):
    in_c(c_library, "WHOLE_GROUPS_ONLY", multiples=(1, 32), strict=True)


def test_a_read_past_x_that_changes_nothing(c_library):
    report = in_c(c_library, "READS_PAST_X")
    assert report.cause == "stray read"
    assert "past the end of x" in report.diagnosis


def clamp(x):
    return x.clip(-128, 127).astype(np.int8)


@pytest.mark.parametrize(
    ("store", "cause"),
    [
        (lambda x: clamp(np.rint(x)), None),
        (lambda x: np.rint(x).astype("i8").astype("i1"), "wrap instead of saturation"),
        (lambda x: clamp(np.rint(x).clip(min=-127)), "symmetric saturation"),
        (lambda x: clamp(np.where(x >= 2**31, -128, np.rint(x))), "late saturation"),
        (lambda x: clamp(np.floor(x + f32(0.5))), "ties upward"),
        (
            lambda x: x.astype("i8").astype("i1"),
            "truncation and wrap instead of saturation",
        ),
        (lambda x: clamp(np.rint(x) // 2 * 2), "unknown"),
        (lambda x: np.rint(x), "wrong dtype"),
        (lambda x: None, "no result"),
        (lambda x: x[99], "exception"),
    ],
)
def test_with_a_given_scale(store, cause):
    assert check_quantize(lambda x, scale: store(x / scale), "x scale").cause == cause


def test_a_float_type_must_saturate():
    def fn(x, scale):
        return (x / scale).astype(TYPES["f8_e4m3"])

    assert check_quantize(fn, "x scale", dtype="f8_e4m3").cause == "no saturation"


def by_rows(x, widen=True, clamps=True, shift=np.rint, fused=False):
    """Asymmetric u8, with a scale for each row."""
    low, high = x.min(1, keepdims=True), x.max(1, keepdims=True)
    if widen:
        low, high = np.minimum(low, 0), np.maximum(high, 0)
    scale = np.where(high > low, (high - low) / 255, 1)
    zero_point = shift(-low / scale).clip(0, 255)
    stored = np.rint(x * (1 / scale)) + zero_point
    if fused:
        stored = np.rint((x.astype("f8") * (1 / scale) + zero_point).astype("f4"))
    stored = stored.clip(0, 255) if clamps else stored
    return stored.astype("i4").astype("u1"), scale, zero_point


@pytest.mark.parametrize(
    ("options", "convention", "cause"),
    [
        ({}, None, None),
        ({"fused": True}, None, None),
        ({"shift": lambda x: np.floor(x + 0.5)}, None, None),
        ({}, "onednn", "order of the zero point"),
        ({"widen": False}, None, "range without zero"),
        ({"clamps": False}, None, "wrap instead of saturation"),
        ({"shift": np.trunc}, None, "wrong zero point"),
    ],
)
def test_zero_points(options, convention, cause):
    fn = partial(by_rows, **options)
    report = check_quantize(fn, dtype="u8", block=(1, None), convention=convention)
    assert report.cause == cause


@pytest.mark.parametrize(
    ("scale_of", "convention", "cause"),
    [
        (lambda top: top * (1 / f32(127)), None, None),
        (lambda top: top * (1 / f32(127)), "onnx", "last bit of the scale"),
        (lambda top: top / 127.5, None, "too many steps"),
        (lambda top: f32(np.float16(top / 127)), None, "f16 scales"),
        (lambda top: top / 100, None, "wrong scale"),
    ],
)
def test_scales(scale_of, convention, cause):
    def fn(x):
        scale = scale_of(abs(x).max()) or f32(1)
        return clamp(np.rint(x / scale)), scale

    assert check_quantize(fn, convention=convention).cause == cause


def test_the_quantizers_of_gguf():
    def unpacked(x, kind):
        blocks = gguf.quantize(x, gguf.GGMLQuantizationType[kind])
        blocks = blocks.reshape(x.size // 32, -1)
        scales = blocks[:, :2].copy().view(np.float16)
        return blocks[:, 2:].view(np.int8).reshape(len(x), -1), scales

    options = {"block": (1, 32), "multiples": (1, 32), "scale_dtype": "f16"}
    report = check_quantize(partial(unpacked, kind="Q8_0"), **options)
    assert report.cause == "ties away from zero"
    report = check_quantize(partial(unpacked, kind="Q4_0"), dtype="s4", **options)
    assert report.cause == "signed scale"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"fn": 3}, TypeError, "fn is of type int"),
        ({"arguments": "x scales"}, ValueError, "Did you mean scale"),
        ({"arguments": "x out"}, ValueError, "just these: x out out_scale"),
        ({"arguments": "x scale", "dtype": "u8"}, ValueError, "x scale zero_point"),
        ({"dtype": "f32"}, ValueError, "dtype=f32"),
        ({"block": 32}, ValueError, r"block=32 .* such as \(1, 32\)"),
        ({"convention": "torch"}, ValueError, "convention='torch'"),
        ({"multiples": (0, 1)}, ValueError, "multiples="),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        check_quantize(**{"fn": np.rint, **options})
