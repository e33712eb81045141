"""Every primitive on tensors with offsets, against the formulas written out again."""

from itertools import pairwise

import numpy as np
import pytest

import tilebook as tb
import tilebook_reference as ref
from tests.support import TYPES, assert_same_bits

F32 = np.float32


class Shifted:
    """A quantized tensor, and what each of its elements has, worked out in NumPy."""

    def __init__(self, shape, block, dtype="s8", seed=0, **how):
        rng = np.random.default_rng([seed, *shape])
        pairs = list(zip(shape, block, strict=True))
        grid = [-(-size // group) if group else 1 for size, group in pairs]
        low, high = {"s8": (-128, 128), "u8": (0, 256), "u4": (0, 16)}[dtype]
        self.stored = rng.integers(low, high, shape).astype(TYPES[dtype])
        if how.get("exact"):  # so that no float sum rounds
            self.stored = rng.integers(0, 8, shape).astype(TYPES[dtype])
            scale, offset = 2.0 ** rng.integers(-1, 2, grid), rng.integers(-9, 9, grid)
            offset = offset / 4
        else:
            scale, offset = rng.normal(size=(2, *grid))
        scale, offset = (x.astype(how.get("table", F32)) for x in (scale, offset))
        points = rng.integers(0, 8, grid) * how.get("zero_points", False)
        offset = offset if how.get("offset", True) else None
        self.quant = tb.Quant(scale, points, offset=offset, block=block)
        self.tensor = tb.asarray(self.stored, self.quant)
        self.scale, self.points, self.offset = (
            None if x is None else ref.spread(x, shape, block).astype(F32)
            for x in (scale, points, offset)
        )
        self.centred = self.stored.astype(np.int64) - self.points.astype(np.int64)
        self.values = self.centred.astype(F32) * self.scale
        if offset is not None:
            self.values = self.values + self.offset


def values_of(t):
    return np.asarray(tb.dequantize(t, backend="reference").to("cpu"))


def stretch_by_stretch(pairs, edges):
    """The definition of an integer product, for pairs of `Shifted` matrices."""
    total = F32(-0.0)
    for a, b in pairs:
        for k, stop in pairwise(edges):
            left, a_scale = a.centred[..., k:stop], a.scale[..., k, None]
            sums = (left @ b.centred[..., k:stop, :]).astype(F32)
            total = total + sums * a_scale * b.scale[..., k, None, :]
            if b.offset is not None:
                of_a = left.sum(-1, keepdims=True).astype(F32)
                total = total + of_a * a_scale * b.offset[..., k, None, :]
    return total


@pytest.mark.parametrize("zero_points", [False, True])
def test_reading_adds_the_offset_last(backend, zero_points):
    x = Shifted((5, 70), (1, 32), "u4", zero_points=zero_points, table=np.float16)
    assert_same_bits(tb.dequantize(x.tensor, backend=backend), x.values)
    other = np.random.default_rng(0).standard_normal((5, 70), F32)
    product = tb.binary("mul", other, x.tensor, backend=backend)
    assert_same_bits(product, other * x.values)


@pytest.mark.parametrize("convention", ["onednn", "onnx"])
def test_storing_subtracts_it_first(backend, convention):
    rng = np.random.default_rng(0)
    x, (scale, offset) = rng.standard_normal((4, 40), F32), rng.random((2, 4, 1), F32)
    scale /= 30
    quant = tb.Quant(scale, 3, offset=offset, axis=0, convention=convention)
    steps = (x - offset) * (1 / scale) + 3
    if convention == "onnx":
        steps = np.rint((x - offset) / scale) + 3
    stored = tb.quantize(x, "s8", quant=quant, backend=backend)
    assert_same_bits(stored, np.rint(steps).clip(-128, 127).astype("i1"))
    assert stored.quant == quant


def test_a_sum_post_op_reads_the_old_values(backend):
    old = Shifted((3, 20), (1, None))
    x = np.random.default_rng(0).standard_normal((3, 20), F32) * 20
    wanted = np.rint((x + old.values - old.offset) * (1 / old.scale)).clip(-128, 127)
    tb.reorder(x, out=old.tensor, post_ops=[tb.Sum()], backend=backend)
    assert_same_bits(old.tensor, wanted.astype("i1"))


def test_views_and_moves_carry_the_offsets():
    x = Shifted((6, 96), (1, 32), "u4", zero_points=True)
    t, wanted = x.tensor, x.values
    for key in (np.s_[1:4], np.s_[2], np.s_[:, 32:], np.s_[::-2, 5:70:3], np.s_[:0]):
        assert_same_bits(values_of(t[key]), wanted[key])
        assert_same_bits(
            values_of(tb.asarray(x.stored[key], t[key].quant)), wanted[key]
        )
    assert_same_bits(values_of(t.T), wanted.T)
    assert_same_bits(values_of(t.reshape((18, 32))), wanted.reshape(18, 32))
    packed = tb.pack_weights(t.T, backend="reference")
    assert_same_bits(values_of(packed), wanted.T)
    assert_same_bits(packed.quant.offset, x.quant.offset.T)
    shuffled = tb.shuffle(t, groups=3, backend="reference")
    assert_same_bits(values_of(shuffled), ref.shuffle(wanted, 3, 1))


def test_concat_joins_tensors_with_and_without_offsets(backend):
    parts = [
        Shifted((2, 64), (1, 32)),
        Shifted((3, 64), (1, 32), offset=False, zero_points=True),
        Shifted((1, 64), (None, None), table=np.float16),
    ]
    joined = tb.concat([x.tensor for x in parts], backend=backend)
    assert_same_bits(joined, np.vstack([x.stored for x in parts]))
    assert_same_bits(values_of(joined), np.vstack([x.values for x in parts]))
    assert joined.quant.offset.shape == joined.quant.scale.shape == (6, 2)


def test_an_offset_is_not_mistaken_for_a_zero_point_or_for_none():
    stored = np.arange(4, dtype="i1")
    shifted = tb.asarray(stored, tb.Quant(2, offset=1))
    for other in (tb.Quant(2, 1), tb.Quant(2), tb.Quant(2, offset=3)):
        assert other != shifted.quant
        with pytest.raises(ValueError, match="cannot be joined"):
            tb.concat([shifted, tb.asarray(stored, other)], backend="reference")
        out = tb.empty(tb.Layout((4,)), "s8", other)
        tb.reorder(shifted, out=out, backend="reference")
        shift = other.offset or 0
        wanted = np.rint((np.array([1, 3, 5, 7]) - shift) / 2 + other.zero_point)
        assert_same_bits(out, wanted.astype("i1"))


@pytest.mark.parametrize(
    ("a_shape", "a_block", "b_shape", "b_block", "edges"),
    [
        ((5, 96), (1, 32), (96, 300), (32, 1), (0, 32, 64, 96)),
        (
            (2, 1, 3, 50),
            (1, 1, 2, 20),
            (3, 50, 7),
            (2, 16, 3),
            (0, 16, 20, 32, 40, 48, 50),
        ),
        ((1, 200), (None, None), (200, 17), (None, 1), (0, 200)),
    ],
)
def test_an_integer_matmul_is_exact(backend, a_shape, a_block, b_shape, b_block, edges):
    a = Shifted(a_shape, a_block, "u8", offset=False, zero_points=True)
    b = Shifted(b_shape, b_block, "u4", zero_points=len(b_shape) > 2)
    bias = np.arange(b_shape[-1], dtype=F32)
    found = tb.matmul(a.tensor, b.tensor, bias=bias, backend=backend)
    assert_same_bits(found, stretch_by_stretch([(a, b)], edges) + bias)


def test_vectors_plain_integers_and_empty_sums(backend):
    a, b = np.array([1, -2, 4], "i1"), np.array([3, 5, 7], "i1")
    shifted = tb.asarray(b, tb.Quant(0.5, offset=0.25))
    assert_same_bits(tb.matmul(a, shifted, backend=backend), F32(11.25))
    assert_same_bits(tb.matmul(a[:0], shifted[:0], backend=backend), F32(0))


def test_the_sum_of_a_wraps_like_any_other(backend):
    a, b = np.array([2**31 - 1, 2], "i4"), np.zeros(2, "i1")
    shifted = tb.asarray(b, tb.Quant(1, offset=1))
    assert_same_bits(tb.matmul(a, shifted, backend=backend), F32(-(2**31)))


def test_a_plan_tells_of_the_copies_and_takes_new_inputs():
    a, other = (Shifted((5, 96), (1, 32), "u8", n, offset=False) for n in (0, 1))
    b = Shifted((2, 96, 300), (1, 32, 1), "u4").tensor  # no fast path takes a batch
    for x, y, impl, topic in (
        (a.tensor, other.tensor, "numba:offsets", "reorders"),
        (a.values, other.values, "numba:brgemm", "copies"),  # a block at a time
    ):
        plan = tb.plan(tb.matmul, x, b)
        assert plan.impl == impl
        assert "cop" in plan.explain().partition(topic)[2]
        assert_same_bits(plan.run(y, b), tb.matmul(y, b))


def test_an_integer_brgemm_is_exact(backend):
    lefts = [Shifted((3, 40), (1, 32), seed=n, offset=False) for n in range(3)]
    rights = [Shifted((40, 9), (32, 1), seed=n, offset=n != 1) for n in range(3)]
    wanted = stretch_by_stretch(zip(lefts, rights, strict=True), (0, 32, 40))
    c = np.full((3, 9), 100, F32)
    blocks = ([x.tensor for x in side] for side in (lefts, rights))
    tb.brgemm(*blocks, c, out=c, backend=backend)
    assert_same_bits(c, wanted + 100)
    a = Shifted((3, 2, 40), (1, 1, 32), offset=False).tensor
    b = Shifted((3, 40, 9), (1, 32, 1)).tensor
    listed = tb.brgemm([*a], [*b], backend="reference")
    assert_same_bits(tb.brgemm(a, b, backend=backend), listed)


def test_other_products_sum_the_values(backend):
    a, b = Shifted((4, 64), (1, 32), exact=True), Shifted((64, 5), (32, 1), exact=True)
    for left in (a.tensor, a.values):
        found = tb.matmul(left, b.tensor, backend=backend)
        assert_same_bits(found, a.values @ b.values)
    found = tb.brgemm([a.tensor] * 2, [b.stored] * 2, backend=backend)
    assert_same_bits(found, 2 * a.values @ b.stored.astype(F32))


def test_the_padding_of_a_conv_gets_no_offset(backend):
    x = Shifted((1, 3, 5, 5), (None,) * 4, exact=True)
    w = Shifted((4, 3, 3, 3), (1, None, None, None), exact=True)
    found = tb.conv(x.tensor, w.tensor, padding=1, backend=backend)
    wanted = tb.conv(x.values, w.values, padding=1, backend="reference")
    assert_same_bits(found, wanted)


@pytest.mark.parametrize("block", [(None,) * 3, (1, 1, 16)])
def test_reductions_and_pooling_see_the_values(backend, block):
    x = Shifted((2, 3, 40), block, exact=True)
    total = tb.reduce("sum", x.tensor, axis=-1, backend=backend)
    assert np.array_equal(np.ravel(total), x.values.sum(-1).ravel())
    top = tb.pool("max", x.tensor, 4, stride=4, dtype="f32", backend=backend)
    assert_same_bits(top, x.values.reshape(2, 3, 10, 4).max(-1))
    kept = tb.reduce("min", x.tensor, axis=-1, backend=backend)
    assert np.array_equal(values_of(kept).ravel(), x.values.min(-1).ravel())


def test_attention_reads_a_cache_with_offsets(backend):
    k, v = (Shifted((9, 16), (1, None), seed=n, exact=True) for n in (0, 1))
    q = np.random.default_rng(0).standard_normal((2, 16), F32)
    found = tb.attention(q, k.tensor, v.tensor, backend=backend)
    assert_same_bits(found, tb.attention(q, k.values, v.values, backend=backend))


def test_a_quant_shows_and_compares_its_offsets():
    one, many = (tb.Quant([1, 2], offset=x, axis=0) for x in (3, [3, 3]))
    assert (one, hash(one)) == (many, hash(many))
    assert repr(one) == "Quant(<2 f32>, offset=<2 f32>, axis=0)"
    assert repr(tb.Quant(0.5, 2, offset=-1)) == "Quant(0.5, 2, offset=-1.0)"
    assert tb.Quant(0.5).offset is None
    assert not one.offset.flags.writeable


@pytest.mark.parametrize(
    ("offset", "error", "message"),
    [
        ([1, 2], ValueError, r"offset has shape \(2,\), but scale has shape \(2, 3\)"),
        (np.ones((3, 2)), ValueError, "in the same order"),
        (np.inf, ValueError, "offset is inf"),
        ("low", TypeError, "offset must be a number"),
    ],
)
def test_bad_offsets(offset, error, message):
    with pytest.raises(error, match=message):
        tb.Quant(np.ones((2, 3)), offset=offset, mask=3)


def test_a_range_takes_no_offset():
    with pytest.raises(ValueError, match="offset would move the range"):
        tb.Quant.from_range(0, 1, "u8", offset=1)
