"""Quantize and dequantize with given scales, in any layout, in guarded memory."""

import numpy as np
import pytest
from hypothesis import strategies as st

import tilebook as tb
from tests.cases import Operand, reorders
from tests.quantization import F32, on, stored_by, stored_for, tables, values_of
from tests.support import THOROUGH, TYPES, Memory, assert_same_bits, edge_values, filled
from tilebook.testing._quant_strategies import QuantCase, quant_cases
from tilebook.testing._strategies import Blocked

NARROW = ["s8", "u8", "s4", "u4", "f8_e4m3", "f8_e5m2", "f4_e2m1"]


def check(backend, src, dst, before, after):
    (x, stored), y = filled(src), Memory(dst)
    values = values_of(stored, *tables(before, src.shape)) if before else stored
    t = tb.asarray(x.tensor, before and before.quant)
    if after:
        out = tb.asarray(y.tensor, after.quant)
        tb.quantize(t, dst.dtype, out=out, backend=backend)
        values = stored_by(after, values, dst.dtype)
    else:
        tb.dequantize(t, out=y.tensor, backend=backend)
    with np.errstate(all="ignore"):
        y.assert_holds(values.astype(y.dtype), any_nan=True)
    x.assert_untouched()


@pytest.mark.parametrize("direction", ["quantize", "dequantize", "requantize"])
def test_any_layout_and_granularity(backend, direction):
    def holds(data):
        wide, narrow = st.sampled_from(["f32", "bf16", "f16"]), st.sampled_from(NARROW)
        src = data.draw(wide if direction == "quantize" else narrow)
        dst = data.draw(wide if direction == "dequantize" else narrow)
        case = data.draw(reorders(src, dst))
        before, after = (
            data.draw(quant_cases(case.src.shape, name)) if name in NARROW else None
            for name in (src, dst)
        )
        if dst == "f4_e2m1" and src not in ("s8", "u8", "s4", "u4", "f4_e2m1"):
            # It stores NaN as a zero with a sign, and arithmetic need not keep that.
            case = type(case)(Operand(case.src.shape, "s8", case.src.format), case.dst)
        check(backend, case.src, case.dst, before, after)

    on(backend, holds, data=st.data())


NCHW, NHWC = Blocked((0, 1, 2, 3)), Blocked((0, 2, 3, 1))
BY_16, AB, BA = Blocked((0, 1, 2, 3), ((1, 16),)), Blocked((0, 1)), Blocked((1, 0))
IMAGE, CHANNEL = (2, 40, 6, 6), (None, 1, None, None)
USUAL = {
    "nhwc": (IMAGE, NHWC, NHWC, CHANNEL, "s8"),
    "to blocked": (IMAGE, NCHW, BY_16, CHANNEL, "u8"),
    "long padding": ((3, 70), AB, Blocked((0, 1), ((1, 64),)), (None, 1), "s8"),
    "groups along": ((6, 96), AB, AB, (1, 32), "s4"),
    "groups across": ((64, 64), AB, AB, (32, 1), "u4"),
    "pairs": ((64, 32), AB, Blocked((1, 0), ((1, 16), (0, 2))), (32, 1), "s4"),
}
if THOROUGH:
    USUAL |= {
        "per tensor": (IMAGE, NCHW, NCHW, (None,) * 4, "s8"),
        "nchw": (IMAGE, NCHW, NCHW, CHANNEL, "s8"),
        "blocked": (IMAGE, BY_16, BY_16, CHANNEL, "s8"),
        "to nchw": (IMAGE, NHWC, NCHW, CHANNEL, "s8"),
        "short groups": ((6, 100), AB, AB, (1, 32), "s4"),
        "transposed": ((64, 64), AB, BA, (32, 1), "s4"),
    }


@pytest.mark.parametrize(
    ("shape", "wide", "narrow", "block", "name"), USUAL.values(), ids=USUAL
)
def test_the_usual_cases_are_tiled_and_right(shape, wide, narrow, block, name):
    grid, rng = tb.Granularity(shape, block=block).grid, np.random.default_rng(0)
    scale = rng.uniform(0.1, 2, grid).astype(F32)
    points = rng.integers(1, 8, grid, np.uint8) * (name[0] == "u")
    case = QuantCase(scale, block, points, block, "onednn", False)
    x, y = Operand(shape, "f32", wide), Operand(shape, name, narrow)
    check("numba", x, y, None, case)
    check("numba", y, x, case, None)
    values, stored = Memory(x).tensor, tb.asarray(Memory(y).tensor, case.quant)
    assert tb.plan(tb.quantize, values, name, out=stored).impl == "numba:tiles"
    assert tb.plan(tb.dequantize, stored, out=values).impl == "numba:tiles"


@pytest.mark.parametrize("name", NARROW)
def test_every_16_bit_pattern_and_each_tie(backend, name):
    """The casts of ml_dtypes decide. The scale 1 keeps the ties."""
    with np.errstate(all="ignore"):
        x = np.concatenate([edge_values(t).astype(F32) for t in ("f16", "bf16", "f32")])
    x = x[~np.isnan(x)] if name == "f4_e2m1" else x
    x = np.resize(x, x.size + -x.size % 64)
    ways = [("onnx", True), ("onednn", False)]
    if backend != "reference" and not THOROUGH:  # each way is a kernel
        ways = [ways[NARROW.index(name) % 2]]
    for convention, saturate in ways:
        point = 0 if name[0] == "f" else 3
        for scale in (F32(1), F32(-0.3)):
            q = tb.Quant(scale, point, convention=convention, saturate=saturate)
            expected = stored_for(x, name, scale, F32(point), convention, saturate)
            y = tb.quantize(x, name, quant=q, backend=backend)
            assert_same_bits(y, expected, any_nan=True)


@pytest.mark.parametrize("scale_type", ["f16", "bf16", "e8m0"])
def test_every_finite_scale(backend, scale_type):
    scale = edge_values(scale_type)
    with np.errstate(all="ignore"):
        scale = scale[np.isfinite(scale)]
    stored = np.resize(np.arange(-3, 4), scale.size).astype(TYPES["s8"])
    y = tb.dequantize(tb.asarray(stored, tb.Quant(scale, axis=0)), backend=backend)
    assert_same_bits(y, values_of(stored, scale.astype(F32), F32(0)))
