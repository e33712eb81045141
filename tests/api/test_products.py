"""Matmul, brgemm and conv give what their definitions say, on every back end."""

import pickle

import numpy as np
import pytest

import tilebook as tb
from tests.arithmetic import quarters
from tests.products import Brgemm, Conv, Matmul, convolved, sweep
from tests.support import THOROUGH, assert_same_bits, dtype_of

NARROW = ("f16", "f8_e4m3", "f8_e5m2", "f4_e2m1")


@pytest.mark.parametrize("primitive", [Matmul, Brgemm, Conv])
def test_any_layouts_types_scales_and_epilogue(backend, primitive):
    for recipe, seed in sweep(backend, primitive):
        primitive(recipe, seed).check(backend)


@pytest.mark.parametrize("src", ["f32", "bf16", *NARROW * THOROUGH])
@pytest.mark.parametrize(
    ("m", "n", "k"), [(131, 150, 301), (1, 200, 2100), (70, 1, 129)]
)
def test_exact_data_across_cache_blocks(backend, src, m, n, k):
    a, b = tb.testing.exact_data(m, n, k, src=src)
    expected = (a.astype("f8") @ b.astype("f8")).astype("f4")
    for x, y in ((a, b), (a, np.asfortranarray(b)), (np.asfortranarray(a), b)):
        assert_same_bits(tb.matmul(x, y, dtype="f32", backend=backend), expected)


def assert_within_bound(result, exact, magnitude, terms):
    """The bound of the API page. No sum here is small enough to underflow."""
    gamma = terms * 2.0**-24 / (1 - terms * 2.0**-24)
    assert (abs(np.asarray(result) - exact) <= gamma * magnitude).all()


def wild(*shape, dtype="f32"):
    """Values of many sizes, whose sums cancel."""
    rng = np.random.default_rng(shape)
    values = rng.normal(size=shape) * 2.0 ** rng.integers(-6, 7, shape)
    return values.astype(dtype_of(dtype))


@pytest.mark.parametrize("src", ["f32", "bf16"])
@pytest.mark.parametrize("k", [1, 5, 700])
def test_a_float_matmul_is_within_its_bound(backend, src, k):
    a, b = wild(131, k, dtype=src), wild(k, 150, dtype=src)
    x, y = a.astype("f8"), b.astype("f8")
    result = tb.matmul(a, b, dtype="f32", backend=backend)
    assert_within_bound(result, x @ y, abs(x) @ abs(y), k)


def test_a_float_brgemm_is_within_its_bound(backend):
    a, b = wild(3, 20, 5), wild(3, 5, 37)
    x, y = a.astype("f8"), b.astype("f8")
    for blocks in ((a, b), (list(a), list(b))):
        result = tb.brgemm(*blocks, backend=backend)
        assert_within_bound(result, (x @ y).sum(0), (abs(x) @ abs(y)).sum(0), 15)


def test_a_float_conv_is_within_its_bound(backend):
    x, w = wild(2, 5, 12, 11), wild(19, 5, 3, 3)
    options = (1, 1), [(1, 1)] * 2, (1, 1), 1
    exact, magnitude = (
        convolved(f(x.astype("f8")), f(w.astype("f8")), *options)
        for f in (np.asarray, np.abs)
    )
    result = tb.conv(x, w, padding=1, backend=backend)
    assert_within_bound(result, exact, magnitude, 45)


@pytest.mark.parametrize(
    "types", ["u1 i1", "i1 i1", *("u1 u1", "i1 u1") * THOROUGH], ids=str
)
def test_long_sums_of_the_limits_are_exact_until_they_wrap(backend, types):
    k = 140_000
    a, b = (
        np.repeat(np.array([[np.iinfo(t).min], [np.iinfo(t).max]], t), k, 1)
        for t in types.split()
    )
    wide = a.astype("i8") @ b.T.astype("i8")
    assert abs(wide).max() > 2**31
    assert_same_bits(tb.matmul(a, b.T, backend=backend), wide.astype("i4"))


def test_infinities_and_nans_stay_in_their_rows_and_columns(backend):
    a, b = np.ones((7, 19), "f4"), np.ones((19, 21), "f4")
    a[6, 18], a[2, 0], b[18, 20] = np.inf, np.nan, -np.inf
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * b).sum(1)
    assert_same_bits(tb.matmul(a, b, backend=backend), expected, any_nan=True)


def test_an_infinity_reaches_only_the_outputs_whose_taps_read_it(backend):
    x, w = np.ones((1, 3, 5, 5), "f4"), np.ones((4, 3, 3, 3), "f4")
    x[0, 2, 0, 4] = np.inf
    expected = convolved(x, w, (1, 1), [(1, 1)] * 2, (1, 1), 1)
    assert np.isinf(expected).sum() == 16
    assert_same_bits(tb.conv(x, w, padding=1, backend=backend), expected)


def test_results_do_not_depend_on_the_number_of_threads():
    calls = [
        (tb.matmul, wild(131, 700), wild(700, 150)),
        (tb.matmul, wild(1, 3000), wild(3000, 300)),
        (tb.matmul, wild(3, 50_000), wild(50_000, 5)),
        (tb.brgemm, wild(9, 70, 100), wild(9, 100, 90)),
        (tb.conv, wild(2, 32, 20, 20), wild(40, 32, 3, 3)),
    ]
    before, results = tb.get_num_threads(), set()
    try:
        for threads in (1, 2, 5):
            tb.set_num_threads(threads)
            results.add(tuple(f(a, b).data.tobytes() for f, a, b in calls))
    finally:
        tb.set_num_threads(before)
    assert len(results) == 1


# ---- Aliasing


def test_out_may_be_a_factor_or_overlap_one(backend):
    whole = quarters((141, 140))
    for a, b, out in ((0, 0, 0), (0, 1, 0), (0, 1, 1), (1, 1, 0)):
        x = whole.copy()
        views = x[:-1], x[1:]
        expected = views[a] @ views[b]
        tb.matmul(views[a], views[b], out=views[out], backend=backend)
        assert_same_bits(views[out], expected)


def test_the_bias_may_be_a_row_of_out(backend):
    a, b, y = quarters((131, 9)), quarters((9, 150), 1), quarters((131, 150), 2)
    expected = a @ b + y[0]
    assert_same_bits(tb.matmul(a, b, bias=y[0], out=y, backend=backend), expected)


def test_brgemm_adds_to_c_in_place_and_otherwise_only_reads_it(backend):
    a, b, c = quarters((3, 20, 70)), quarters((3, 70, 37), 1), quarters((20, 37), 2)
    expected, before = (a @ b).sum(0) + c, c.copy()
    assert_same_bits(tb.brgemm(list(a), list(b), c, backend=backend), expected)
    assert_same_bits(c, before)
    tb.brgemm(list(a), list(b), c, out=c, backend=backend)
    assert_same_bits(c, expected)


def test_a_conv_may_overwrite_its_input(backend):
    x, w = quarters((2, 5, 12, 11)), quarters((5, 5, 3, 3), 1)
    expected = convolved(x, w, (1, 1), [(1, 1)] * 2, (1, 1), 1)
    assert_same_bits(tb.conv(x, w, padding=1, out=x, backend=backend), expected)


# ---- brgemm's own arguments


def test_a_beta_of_zero_does_not_read_c(backend):
    a, b, c = quarters((2, 3, 4)), quarters((2, 4, 5)), np.full((3, 5), np.nan, "f4")
    assert_same_bits(tb.brgemm(a, b, c, beta=0, backend=backend), (a @ b).sum(0))


def test_an_s32_partial_sum_keeps_every_bit(backend):
    a, b = np.ones((1, 1, 3), "u1"), np.ones((1, 3, 1), "i1")
    result = tb.brgemm(a, b, np.array([[2**30 + 2]], "i4"), backend=backend)
    assert_same_bits(result, np.array([[2**30 + 5]], "i4"))


def test_blocks_of_one_quant_share_one_integer_sum(backend):
    """Scaled one by one, the sums 2**24 + 1 and -(2**24) would cancel."""
    quant = tb.Quant(0.5)
    a = [tb.asarray(np.array([[n]], "i4"), quant) for n in (2**24 + 1, -(2**24))]
    result = tb.brgemm(a, [np.ones((1, 1), "i4")] * 2, backend=backend)
    assert np.asarray(result).tolist() == [[0.5]]


def test_blocks_with_and_without_a_quant(backend):
    a, b = np.array([[3, 5]], "u1"), np.array([[2], [-1]], "i1")
    lefts = [
        a,
        tb.asarray(a, tb.Quant(0.25, 1)),
        tb.asarray(a, tb.Quant(np.float16(8))),
    ]
    result = tb.brgemm(lefts, [b, b, tb.asarray(b, tb.Quant(1.0, -1))], backend=backend)
    assert np.asarray(result).tolist() == [[1 + 0 + 72]]


def test_the_longest_list_and_a_list_beside_an_array(backend):
    a, b = quarters((1024, 2, 3)), quarters((1024, 3, 2), 1) // 8
    assert_same_bits(tb.brgemm(list(a), b, backend=backend), (a @ b).sum(0))


# ---- Scales


def test_zero_points_with_blocks_of_their_own(backend):
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 256, (5, 40), "u1"), rng.integers(-128, 128, (40, 19), "i1")
    zero = rng.integers(-128, 128, (3, 19))
    quant = tb.Quant(0.25, zero, zero_point_mask=3, zero_point_groups=(16, 1))
    expected = a.astype("i8") @ (b - zero.repeat(16, 0)[:40]) / 4
    result = tb.matmul(a, tb.asarray(b, quant), backend=backend)
    assert_same_bits(result, expected.astype("f4"))


@pytest.mark.parametrize(("stored", "scales"), [("f4_e2m1", "e8m0"), ("s4", "f16")])
def test_one_row_times_transposed_four_bit_weights(backend, stored, scales):
    x, w = wild(1, 200), wild(37, 200)
    w = tb.quantize(w, stored, block=(1, 32), scale_dtype=scales, backend="reference")
    values = np.asarray(tb.dequantize(w, backend="reference"), "f8").T
    result = tb.matmul(x, w.T, backend=backend)
    assert_within_bound(result, x @ values, abs(x) @ abs(values), 200)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("bf16", "bf16", "bf16"),
        ("f16", "bf16", "f32"),
        ("u8", "s4", "s32"),
        ("f16", "s8", "f32"),
        ("u8*", "s8", "f32"),
        ("bf16", "bf16*", "f32"),
    ],
)
def test_the_default_type(a, b, expected):
    x, y = (
        tb.asarray(
            np.ones((1, 1, 1), dtype_of(kind.strip("*"))),
            tb.Quant(2.0) if "*" in kind else None,
        )
        for kind in (a, b)
    )
    for primitive in (tb.matmul, tb.brgemm, tb.conv):
        assert primitive(x, y, backend="reference").dtype == dtype_of(expected)


def test_the_result_carries_the_quant_that_was_asked_for():
    quant, x = tb.Quant(0.5, 10), np.full((1, 1, 1), 3, "f4")
    for primitive in (tb.matmul, tb.brgemm, tb.conv):
        y = primitive(x, x, dtype="u8", quant=quant, backend="reference")
        assert (np.asarray(y).item(), y.quant) == (28, quant)


# ---- conv's own arguments


@pytest.mark.parametrize(
    ("padding", "pairs"),
    [
        (2, [(2, 2), (2, 2)]),
        (np.array([1, 0]), [(1, 1), (0, 0)]),
        ([(0, 3), 1], [(0, 3), (1, 1)]),
        ("valid", [(0, 0), (0, 0)]),
        ("same", [(1, 2), (2, 2)]),
    ],
)
def test_the_spellings_of_padding(padding, pairs):
    x, w = quarters((1, 2, 6, 7)), quarters((3, 2, 4, 3), 1)
    result = tb.conv(x, w, padding=padding, dilation=(1, 2), backend="reference")
    assert_same_bits(result, convolved(x, w, (1, 1), pairs, (1, 2), 1))


@pytest.mark.parametrize(
    ("tag", "layout", "expected"),
    [
        ("nchw", None, "abcd"),
        ("nhwc", None, "acdb"),
        ("nChw8c", None, "aBcd8b"),
        ("nchw", "any", "acdb"),
        ("nhwc", "nChw16c", "aBcd16b"),
    ],
)
def test_the_layout_of_a_convolution(backend, tag, layout, expected):
    x, w = quarters((2, 5, 12, 11)), quarters((19, 5, 3, 3), 1)
    y = tb.conv(
        tb.reorder(x, tag, backend="reference"), w, layout=layout, backend=backend
    )
    values = convolved(x, w, (1, 1), [(0, 0)] * 2, (1, 1), 1)
    assert y.layout.tag == expected
    assert_same_bits(y.data, tb.reorder(values, expected, backend="reference").data)


def test_a_long_filter_and_huge_steps(backend):
    x, w = quarters((1, 2, 150)), quarters((3, 2, 100), 1)
    expected = convolved(x, w, [1], [(99, 99)], [1], 1)
    assert_same_bits(tb.conv(x, w, padding=99, backend=backend), expected)
    # Only the middle output falls inside x.
    far = 2**30
    y = tb.conv(x, w[..., :1], stride=far, padding=far, backend=backend)
    assert np.asarray(y)[0].T.tolist() == [
        [0] * 3,
        list(w[..., 0] @ x[0, :, 0]),
        [0] * 3,
    ]


def test_an_empty_image_is_all_padding(backend):
    x, w, bias = np.ones((1, 2, 0), "f4"), np.ones((3, 2, 2), "f4"), quarters(3)
    result = tb.conv(x, w, bias=bias, padding=1, backend=backend)
    assert_same_bits(result, bias.reshape(1, 3, 1))


# ---- Packed weights, the operator and plans


@pytest.mark.parametrize(
    ("primitive", "x", "w"),
    [
        (tb.matmul, (5, 70), (70, 37)),
        (tb.brgemm, (2, 5, 70), (2, 70, 37)),
        (tb.conv, (1, 5, 8), (37, 5, 3)),
    ],
)
def test_packed_weights_are_an_ordinary_tensor(primitive, x, w):
    x, w = quarters(x), tb.quantize(quarters(w), "s8", axis=0, backend="reference")
    packed = tb.pack_weights(w, primitive.__name__, backend="reference")
    assert packed.layout.inner_blocks
    assert "<svg" in packed._repr_html_()
    expected = primitive(x, w, backend="reference")
    for each in (packed, pickle.loads(pickle.dumps(packed))):
        assert_same_bits(each, w)
        assert each.quant == w.quant
        assert_same_bits(primitive(x, each, backend="reference"), expected)


def test_the_operator_keeps_the_scales_on_either_side():
    x, w = quarters((3, 4)), np.arange(20, dtype="i1").reshape(5, 4)
    t = tb.asarray(w, tb.Quant([1, 2, 4, 8, 16], axis=0))
    values = w * t.quant.scale[:, None]
    assert type(x @ t.T) is tb.Tensor
    assert_same_bits(x @ t.T, x @ values.T)
    assert_same_bits(t @ x.T, values @ x.T)
    assert_same_bits(np.matmul(x, t.T, out=np.empty((3, 5), "f4")), x @ values.T)


@pytest.mark.parametrize("primitive", [tb.matmul, tb.brgemm, tb.conv])
def test_a_plan_follows_its_inputs_and_takes_others(backend, primitive):
    a, b, other = (quarters((2, 5, 5), seed) for seed in range(3))
    plan = tb.plan(primitive, a, b, backend=backend)
    assert plan.impl.startswith(f"{backend}:")
    for _ in range(2):
        assert_same_bits(plan.run(), primitive(a, b, backend="reference"))
        assert_same_bits(plan.run(other, a), primitive(other, a, backend="reference"))
        b += 1  # so that nothing packed on an earlier run can be used again
    with pytest.raises(ValueError, match="Reorder it, or make a new plan"):
        plan.run(a[:1], b[:1])


def test_a_repeated_call_sees_new_values_and_numbers(backend):
    a, b = tb.asarray(quarters((1, 3, 4))), tb.asarray(quarters((1, 4, 5), 1))
    c, out = tb.asarray(quarters((3, 5), 2)), tb.empty(tb.Layout((3, 5)), "f32")
    for alpha, beta in ((2, 3), (4, 0.5), (4, 0.5)):
        a.data[0] += 1
        tb.brgemm(a, b, c, alpha=alpha, beta=beta, out=out, backend=backend)
        x, y, z = map(np.asarray, (a, b, c))
        assert_same_bits(out, alpha * (x @ y)[0] + beta * z)


def test_a_stored_partial_sum_is_scaled_even_if_nothing_is_added_to_it(backend):
    a = tb.asarray(np.zeros((1, 0), "i1"), tb.Quant(0.5))
    c = np.array([[4]], "i4")
    result = tb.brgemm([a], [np.zeros((0, 1), "i1")], c, backend=backend)
    assert np.asarray(result).tolist() == [[2.0]]
