"""Scales and zero points against the real oneDNN, bit for bit.

Scales are powers of two, since oneDNN's kernels differ on whether they divide. No case
is one that oneDNN 3.13 gets wrong: masks with gaps, per-channel s32 zero points, or a
scale on a reorder to four bits.
"""

import numpy as np

import tilebook as tb
import tilebook_reference as ref
from tests.against_onednn import assert_same, cases, oracle, powers, thorough_backends
from tests.support import TYPES

SHAPE, MATRIX = (2, 19, 3, 5), (64, 96)


def points(count, dtype="s8"):
    return np.random.default_rng(count).integers(1, 8, count).astype(TYPES[dtype])


def tensor(shape, tag, dtype, quant, seed=0):
    """Floats hit ties and saturate a byte; integers cover their range."""
    numbers = np.random.default_rng(seed).integers(-400, 400, shape)
    if dtype in ("s4", "u4"):
        numbers = numbers % 16 - 8 * (dtype == "s4")
    is_float = dtype[0] not in "su"
    values = ref.convert(numbers / 4, TYPES[dtype]) if is_float else numbers
    stored = tb.reorder(values.astype(TYPES[dtype]), tag, backend="reference")
    return tb.asarray(stored, quant)


def grouped(groups, dtype="f32", zero_type=None):
    count = MATRIX[0] * MATRIX[1] // (groups[0] * groups[1])
    zeros = points(count, zero_type) if zero_type else 0
    return tb.Quant(powers(count, dtype), zeros, mask=3, groups=groups)


Q = tb.Quant
# Shape; then tag, type and Quant of the source, and of the destination.
REORDERS = {
    "zero point": (SHAPE, ("nchw", "f32", None), ("nhwc", "u8", Q(0.5, 3))),
    "by channel": (
        SHAPE,
        ("nchw", "f32", None),
        ("nChw16c", "s8", Q(powers(19), axis=1)),
    ),
    "requantize": (SHAPE, ("nhwc", "u8", Q(0.25, 100)), ("nchw", "s8", Q(0.5, -7))),
    "int4 groups": (MATRIX, ("ab", "s4", grouped((32, 1))), ("ab", "f32", None)),
    "mask 3": (SHAPE, ("nchw", "f32", None), ("nchw", "s8", Q(powers(38), mask=3))),
    "last axis": (SHAPE, ("nhwc", "s8", Q(powers(5), axis=3)), ("nchw", "f32", None)),
    "zero points by channel": (
        SHAPE,
        ("nchw", "s8", Q(powers(19), points(19), axis=1)),
        ("nchw", "f32", None),
    ),
    "both sides": (
        SHAPE,
        ("nChw8c", "s8", Q(powers(19), axis=1)),
        ("nhwc", "u8", Q(powers(19)[::-1], 9, axis=1)),
    ),
    "from bf16": (SHAPE, ("nhwc", "bf16", None), ("nhwc", "s8", Q(0.5))),
    "to fp8": (SHAPE, ("nchw", "f32", None), ("nchw", "f8_e4m3", Q(0.5))),
    "from fp8": (SHAPE, ("nchw", "f8_e5m2", Q(4)), ("nchw", "f32", None)),
    "groups along rows": (
        MATRIX,
        ("ab", "s8", grouped((1, 32), "f16")),
        ("ab", "f32", None),
    ),
    "asymmetric int4": (
        MATRIX,
        ("ab", "u4", grouped((32, 1), "bf16", "u8")),
        ("ab", "f32", None),
    ),
}


@cases(REORDERS, on_every_backend=2)
def test_reorder(onednn, backend, case):
    shape, source, target = case
    src, ours, theirs = (tensor(shape, *side) for side in (source, target, target))
    with oracle(onednn):
        onednn.reorder(onednn.wrap(src), onednn.wrap(theirs)).run()
    assert_same(tb.reorder(src, out=ours, backend=backend), theirs)


@thorough_backends
def test_onednn_reads_the_scales_that_quantize_finds(onednn, backend):
    x = np.random.default_rng(0).standard_normal(MATRIX, "f4")
    stored = tb.quantize(x, "s4", block=(32, 1), backend=backend)
    theirs = tb.empty(tb.Layout(MATRIX), "f32")
    with oracle(onednn):
        onednn.reorder(onednn.wrap(stored), onednn.wrap(theirs)).run()
    assert_same(tb.dequantize(stored, backend=backend), theirs)
    step = np.repeat(stored.quant.scale, 32, axis=0)
    assert (np.abs(np.asarray(theirs) - x) <= 0.5001 * step).all()


@thorough_backends
def test_concat_gives_each_source_its_scale(onednn, backend):
    xs = [tensor(SHAPE, "nhwc", "s8", Q(scale)) for scale in (0.5, 2)]
    ours, theirs = (tensor((2, 38, 3, 5), "nhwc", "f32", None) for _ in range(2))
    with oracle(onednn):
        onednn.concat(list(map(onednn.wrap, xs)), 1, onednn.wrap(theirs)).run()
    assert_same(tb.concat(xs, 1, out=ours, backend=backend), theirs)


@thorough_backends
def test_binary_scales_both_operands(onednn, backend):
    a, b = tensor(SHAPE, "nchw", "u8", Q(0.25)), tensor(SHAPE, "nchw", "s8", Q(0.5), 1)
    ours, theirs = (tensor(SHAPE, "nchw", "s8", None) for _ in range(2))
    with oracle(onednn):
        onednn.binary("add", *map(onednn.wrap, (a, b, theirs))).run()
    assert_same(tb.binary("add", a, b, out=ours, backend=backend), theirs)
