"""Plans that find scales, and `update_scales`: who sees the new ones, and who not."""

import copy
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilebook as tb
from tests.growth import function_calls
from tests.quantization import F32, found_for, on, public_tables, spread, stored_for
from tests.support import THOROUGH, TYPES, assert_same_bits
from tilebook.testing import bounds
from tilebook.testing._quant_strategies import seeds

SHAPE, BLOCK = (3, 8, 64), (1, 1, 32)
REFERENCE = {"backend": "reference"}


def normal(shape, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal(shape, F32) * F32(2.0 ** rng.integers(-6, 7))


def values(t):
    return np.asarray(tb.dequantize(t.to("cpu"), **REFERENCE))


def rounded(x, block=BLOCK):
    return values(tb.quantize(x, "s8", block=block, **REFERENCE))


def update(x, out, **options):
    return tb.quantize(x, out.dtype, out=out, update_scales=True, **options)


def new_cache():
    return tb.quantize(normal(SHAPE, 9), "s8", block=BLOCK, **REFERENCE)


def assert_found(t, x, name, block, symmetric=True, scale="f32", convention="onednn"):
    tables = found_for(x, name, block, symmetric, scale)
    tables = [spread(table, x.shape, block) for table in tables]
    for actual, expected in zip(public_tables(t)[:2], tables, strict=True):
        assert_same_bits(actual, expected)
    assert_same_bits(np.asarray(t), stored_for(x, name, *tables, convention, True))


@pytest.mark.parametrize(
    ("name", "symmetric", "scale"), [("s8", True, "f32"), ("u4", False, "f16")]
)
def test_an_update_writes_its_slice_and_nothing_else(backend, name, symmetric, scale):
    @st.composite
    def cases(draw):
        block = draw(
            st.sampled_from([(1, 1, 32), (1, 1, None), (1, 2, 16), (1, 1, 24)])
        )
        key = []
        for size, group in zip(SHAPE, block, strict=True):
            count = -(-size // (group := group or size))
            first = draw(st.integers(0, count - 1))
            key.append(
                slice(first * group, draw(st.integers(first + 1, count)) * group)
            )
        return block, tuple(key)

    def check(case, seed, planned, on_device):
        block, key = case
        options = {"block": block, "symmetric": symmetric, "scale_dtype": scale}
        whole, x = normal(SHAPE, seed), normal(SHAPE, seed + 1)[key]
        device = "opencl" if on_device and backend == "opencl" else "cpu"
        cache = tb.quantize(whole, name, **options, **REFERENCE).to(device)
        arguments = {"out": cache[key], "update_scales": True, "backend": backend}
        if planned:
            tb.plan(tb.quantize, tb.asarray(x).to(device), name, **arguments).run()
        else:
            tb.quantize(tb.asarray(x).to(device), name, **arguments)
        whole[key] = x
        assert_found(cache, whole, name, block, symmetric, scale)

    flags = {"planned": st.booleans(), "on_device": st.booleans()}
    on(backend, check, fast=4, case=cases(), seed=seeds(), **flags)


KERNELS = [("f32", "f32", "onednn"), ("bf16", "f16", "onnx")]
if THOROUGH:
    KERNELS += [("f16", "bf16", "onednn"), ("f32", "e8m0", "onnx")]


@pytest.mark.parametrize(("source", "scale", "convention"), KERNELS)
@settings(max_examples=300 if THOROUGH else 25)
@given(
    rows=st.lists(st.integers(1, 5), max_size=3),
    group=st.sampled_from([16, 32, 48]),
    groups=st.integers(1, 35),
    steps=st.lists(st.sampled_from([1, 1, -1, 2]), min_size=3, max_size=3),
    exponent=st.sampled_from([0, 0, -20, -130, -145]),
    seed=seeds(),
)
def test_the_kernel_for_groups_gives_the_bits_of_the_reference(
    source, scale, convention, rows, group, groups, steps, exponent, seed
):
    shape = *rows, group * groups
    data = normal(
        [n * abs(s) for n, s in zip(rows, steps, strict=False)] + [shape[-1]], seed
    )
    data[..., :group] = np.rint(data[..., :group])  # ties, and groups of zeros
    data = np.ldexp(data, exponent).astype(TYPES[source])
    x = data[tuple(slice(None, None, s) for s in steps[: len(rows)])]
    block = (1,) * len(rows) + (group,)
    options = {"block": block, "scale_dtype": scale, "convention": convention}
    plan = tb.plan(tb.quantize, x, "s8", **options)
    assert plan.impl == "numba:groups"
    actual, expected = plan.run(), tb.quantize(x, "s8", **options, **REFERENCE)
    assert_same_bits(np.asarray(actual), np.asarray(expected))
    assert_same_bits(actual.quant.scale, expected.quant.scale)


def test_a_planned_product_sees_the_scales_of_each_run(backend):
    x = np.zeros((1, 64), F32)
    w = tb.quantize(normal((64, 16)), "s8", block=(32, 1), **REFERENCE)
    rounding = tb.plan(tb.quantize, x, "s8", block=(1, 32), backend=backend)
    product = tb.plan(tb.matmul, rounding.out, w, backend=backend)
    assert (rounding.out.quant.scale == 1).all()
    handed_out = []
    for seed in range(3):
        x[:] = normal(x.shape, seed)
        assert (rounding.run(x.copy()) if seed == 1 else rounding.run()) is rounding.out
        alone = tb.quantize(x, "s8", block=(1, 32), **REFERENCE)
        expected = tb.matmul(alone, w, **REFERENCE)
        assert_same_bits(np.asarray(product.run()), np.asarray(expected))
        handed_out.append((rounding.out.quant, alone.quant))
    assert all(kept == right for kept, right in handed_out)


def test_reading_new_scales_does_not_make_a_plan_check_its_call_again():
    rounded = tb.plan(tb.quantize, normal((1, 64)), "s8", block=(1, 32)).run()
    plain, requantizing = (
        tb.plan(tb.reorder, rounded, **how)
        for how in ({"out": np.empty((1, 64), F32)}, {"quant": tb.Quant(0.5)})
    )
    assert function_calls(plain.run) < 10
    assert function_calls(requantizing.run) < 10


def one_quant():
    return tb.Quant(np.full((3, 8, 2), 0.5), block=BLOCK)


CACHES = {
    "quantize": new_cache,
    "empty": lambda: tb.empty(tb.Layout(SHAPE), "s8", one_quant()),
    "asarray": lambda: tb.asarray(np.ones(SHAPE, "i1"), one_quant()),
    "pickle": lambda: pickle.loads(pickle.dumps(new_cache())),
    "reorder": lambda: tb.reorder(new_cache(), "bac", **REFERENCE),
    "plan": lambda: tb.plan(tb.quantize, normal(SHAPE), "s8", block=BLOCK).run(),
}


@pytest.mark.parametrize("make", CACHES.values(), ids=CACHES)
def test_what_was_taken_from_a_cache_never_changes(make):
    cache, kept = make(), []
    for n in range(2):  # before the first update, and after it
        quant = cache.quant
        others = [
            tb.asarray(np.asarray(cache).copy(), quant),
            tb.reorder(cache, **REFERENCE),
            tb.concat([cache], 1, **REFERENCE),
            tb.shuffle(cache, groups=2, **REFERENCE),
            copy.copy(cache),
            pickle.loads(pickle.dumps(cache)),
        ]
        quants = [(q, pickle.dumps(q)) for q in (quant, cache[:, n:].quant)]
        kept.append(
            (quants, quant.scale, quant.scale.copy(), others, [*map(values, others)])
        )
        x = normal((3, 1, 64), n)
        update(x, cache[:, n : n + 1])
        assert_same_bits(values(cache)[:, n : n + 1], rounded(x))
        assert cache.quant != quant
    for quants, scale, scale_before, others, before in kept:
        assert all(pickle.dumps(q) == dumped for q, dumped in quants)
        assert_same_bits(scale, scale_before)
        for other, expected in zip(others, before, strict=True):
            assert_same_bits(values(other), expected)


def test_two_caches_from_one_quant_go_their_own_ways():
    quant = one_quant()
    k, v = (tb.empty(tb.Layout(SHAPE), "s8", quant) for _ in "kv")
    for seed, cache in enumerate((k, v)):
        update(normal(SHAPE, seed), cache)
    for seed, cache in enumerate((k, v)):
        assert_same_bits(values(cache), rounded(normal(SHAPE, seed)))
    assert quant == one_quant() == tb.empty(tb.Layout(SHAPE), "s8", quant).quant


VIEWS = [
    lambda t: t[1],
    lambda t: t[:, ::-2][1:],
    lambda t: t.T,
    lambda t: t.reshape(SHAPE),
    lambda t: t.reshape(24, 64)[3:],
    lambda t: t[..., 16:48],  # it needs a finer table, which is a copy
    lambda t: t[..., 8:56][1:, :, 1::3],
]


def test_views_see_every_update_whenever_they_were_made(backend):
    device = "opencl" if backend == "opencl" else "cpu"
    cache, views = new_cache().to(device), []
    for seed in range(3):
        views += [(take, take(cache)) for take in VIEWS]
        x = normal(SHAPE, seed)
        update(tb.asarray(x).to(device), cache[:], backend=backend)
        for take, view in views:
            assert_same_bits(values(view), take(rounded(x)))


def test_plans_and_repeated_calls_from_before_see_an_update():
    cache, x = new_cache(), np.empty(SHAPE, F32)
    view, out = cache[:], tb.empty(tb.Layout(SHAPE), "f32")
    reading, moving = tb.plan(tb.dequantize, view), tb.plan(tb.reorder, view)
    after_moving = tb.plan(tb.dequantize, moving.out)
    storing, twin = tb.plan(tb.quantize, x, "s8", out=view), new_cache()
    tb.dequantize(view, out=out)
    for seed in range(3):
        tb.reorder(view, out=twin)  # at first their scales are equal
        x[:] = normal(SHAPE, seed)
        update(x, cache)
        moving.run()
        for result in (reading.run(), after_moving.run(), tb.dequantize(view, out=out)):
            assert_same_bits(np.asarray(result), rounded(x))
        expected = tb.quantize(rounded(x), "s8", quant=twin.quant, **REFERENCE)
        assert_same_bits(np.asarray(tb.reorder(view, out=twin)), np.asarray(expected))
        quant = cache.quant
        x *= 0.5
        expected = tb.quantize(x, "s8", quant=quant, **REFERENCE)
        assert_same_bits(np.asarray(storing.run()), np.asarray(expected))
        assert cache.quant == quant  # without the flag, the scales stay


def test_attention_reads_a_cache_as_it_grows(backend):
    q, keys = normal((6, 1, 64)), normal(SHAPE, 1)
    cache = tb.empty(tb.Layout(SHAPE), "s8", tb.Quant(np.zeros(48), block=BLOCK))
    for n in range(3):
        update(keys[:, n : n + 1], cache[..., n : n + 1, :], backend=backend)
        alone = tb.quantize(keys[:, : n + 1], "s8", block=BLOCK, **REFERENCE)
        results = (
            np.asarray(tb.attention(q, k, k, causal=True, backend=backend))
            for k in (cache[..., : n + 1, :], alone)
        )
        assert_same_bits(*results)
    with pytest.raises(ValueError, match="is 0"):
        tb.quantize(keys, "s8", out=cache, backend=backend)
    update(keys, cache, backend=backend)
    tb.quantize(keys, "s8", out=cache, backend=backend)


def test_attention_over_a_cache_that_outgrows_its_first_group_of_keys():
    q, keys = normal((3, 1, 64)), normal(SHAPE) * F32([[1]] * 4 + [[9]] * 4)
    cache = tb.quantize(keys, "s8", block=(1, 4, None), **REFERENCE)
    for n in (3, 4, 8):
        k = cache[:, :n]
        allowed = bounds.attention(q, values(k), values(k))
        assert allowed.admits(np.asarray(tb.attention(q, k, k))).all()


def test_packed_weights_keep_their_scales():
    w = tb.plan(tb.quantize, normal((8, 8)), "s8", **REFERENCE).run()
    packed, before = tb.pack_weights(w, **REFERENCE), values(w)
    update(normal((8, 8), 1), w, **REFERENCE)
    assert_same_bits(values(packed), before)


def test_a_plan_that_copies_its_input_first_sees_an_update():
    cache = new_cache()
    plan = tb.plan(tb.binary, "mul", cache[1:], 0.5, out=cache[:-1], **REFERENCE)
    for seed in range(2):
        update(normal(SHAPE, seed), cache, **REFERENCE)
        halves = values(cache)[1:] * F32(0.5)
        expected = tb.quantize(halves, "s8", quant=cache[:-1].quant, **REFERENCE)
        assert_same_bits(np.asarray(plan.run()), np.asarray(expected))


@pytest.mark.parametrize("planned", [False, True])
def test_a_planned_brgemm_sees_that_its_blocks_no_longer_share_a_scale(planned):
    x, b = np.ones((2, 16), F32), [np.ones((16, 3), "i1")] * 2
    a = [
        tb.plan(tb.quantize, x, "s8", **REFERENCE).out
        if planned
        else tb.quantize(x, "s8", **REFERENCE)
        for _ in range(2)
    ]
    plan = tb.plan(tb.brgemm, a, b, **REFERENCE)
    for factors in ((1, 100), (3, 3), (5, 1)):
        for block, factor in zip(a, factors, strict=True):
            update(x * factor, block, **REFERENCE)
        expected = np.asarray(tb.brgemm(a, b, **REFERENCE))
        assert_same_bits(np.asarray(plan.run()), expected)


def test_a_plan_may_move_a_cache_whose_scales_started_as_zeros():
    cache = tb.asarray(np.ones(SHAPE, "i1"), tb.Quant(np.zeros(48), block=BLOCK))
    plan = tb.plan(tb.reorder, cache, "bac", **REFERENCE)
    update(normal(SHAPE), cache, **REFERENCE)
    assert_same_bits(values(plan.run()), rounded(normal(SHAPE)))


def test_a_view_stays_where_it_is_when_its_index_changes():
    cache, index = new_cache(), np.array(1)
    view = cache[index]
    index += 1
    update(normal(SHAPE), cache, **REFERENCE)
    assert_same_bits(values(view), values(cache)[1])


def test_threads_may_update_slices_of_their_own():
    x = normal(SHAPE)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            cache = new_cache()
            [*pool.map(lambda n, t=cache: update(x[:, n], t[:, n]), range(8))]
            assert_same_bits(values(cache), rounded(x))


@pytest.mark.parametrize("rows", [2, 2048])  # one part, or many
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_a_value_that_is_not_finite_leaves_out_as_it_was(backend, rows, bad):
    x = normal((rows, 64))
    plan = tb.plan(tb.quantize, x, "s8", block=(1, 32), backend=backend)
    before = pickle.dumps(plan.run())
    x *= 3
    x[-1, 40] = bad
    for attempt in (plan.run, lambda: update(x, plan.out, backend=backend)):
        with pytest.raises(ValueError, match=rf"x at \({rows - 1}, 40\) is {bad}"):
            attempt()
        assert pickle.dumps(plan.out) == before
    x[-1, 40] = 0
    assert_same_bits(values(plan.run()), rounded(x, (1, 32)))


def test_a_scale_that_overflows_is_refused():
    x = np.full((1, 32), 1e9, ml_dtypes.bfloat16)
    with pytest.raises(ValueError, match="too large for scale_dtype=f16"):
        tb.quantize(x, "s8", axis=0, scale_dtype="f16", convention="onnx")


@pytest.mark.parametrize(
    ("block", "take"),
    [
        (BLOCK, lambda t: t[..., :16]),
        (BLOCK, lambda t: t[..., 16:]),
        (BLOCK, lambda t: t[..., 5]),
        (BLOCK, lambda t: t[..., ::2]),
        (BLOCK, lambda t: t[..., 16:48].T[:, 1]),
        ((1, None, 32), lambda t: t[:, 2:3]),
        ((None, None, None), lambda t: t[:0]),
    ],
)
def test_a_slice_that_cuts_a_group_is_refused(block, take):
    cache = tb.quantize(normal(SHAPE), "s8", block=block, **REFERENCE)
    before, out = values(cache), take(cache)
    for attempt in (tb.quantize, lambda *x, **k: tb.plan(tb.quantize, *x, **k)):
        with pytest.raises(ValueError, match="out cuts a group"):
            attempt(np.ones(out.shape, F32), "s8", out=out, update_scales=True)
    assert_same_bits(values(cache), before)


def test_arguments_that_do_not_fit_an_update_are_refused():
    x, cache, layout = normal(SHAPE), new_cache(), tb.Layout(SHAPE)
    mx = tb.Quant(np.ones(48, ml_dtypes.float8_e8m0fnu), block=BLOCK)
    one_point = tb.Quant(np.ones(48), 3, block=BLOCK)
    signed_points = tb.Quant(np.ones(48), np.ones(48, "i1"), block=BLOCK)
    frozen = tb.from_buffer(bytes(x.size), layout, "s8", one_quant())
    before = values(cache)
    for message, name, options in [
        ("out=None has none", "s8", {"out": None}),
        ("out=ndarray has none", "s8", {"out": np.zeros(SHAPE, "i1")}),
        ("but quant gives them", "s8", {"quant": one_quant()}),
        ("axis=1 contradicts out", "s8", {"axis": 1}),
        ("symmetric=False contradicts out", "s8", {"symmetric": False}),
        ("scale_dtype='f16' contradicts out", "s8", {"scale_dtype": "f16"}),
        ("convention='onnx' contradicts out", "s8", {"convention": "onnx"}),
        ("dtype=s4 contradicts out", "s4", {}),
        ("out has shape", "s8", {"out": cache[1:]}),
        ("has offsets", "s8", {"out": tb.empty(layout, "s8", tb.Quant(1, offset=2))}),
        ("read-only", "s8", {"out": frozen}),
        ("no zero points", "u8", {"out": tb.empty(layout, "u8", one_quant())}),
        ("found together", "u8", {"out": tb.empty(layout, "u8", one_point)}),
        ("zero points as s8", "u8", {"out": tb.empty(layout, "u8", signed_points)}),
        ("saturate=False", "f8_e4m3", {"out": tb.empty(layout, "f8_e4m3", mx)}),
    ]:
        with pytest.raises(ValueError, match=message):
            tb.quantize(x, name, **{"out": cache, "update_scales": True} | options)
    with pytest.raises(TypeError, match="update_scales"):
        tb.quantize(x, "s8", out=cache, update_scales="yes")
    assert_same_bits(values(cache), before)


def test_a_cache_may_be_its_own_source():
    cache = new_cache()
    before = values(cache)
    update(cache[:, :-1], cache[:, 1:], **REFERENCE)
    assert_same_bits(values(cache)[:, 1:], rounded(before[:, :-1]))


def test_an_update_keeps_no_tensor_alive():
    cache, x = new_cache(), tb.asarray(normal(SHAPE))
    gc.disable()
    try:
        update(x, cache[:])
        update(x, cache)
        source, target = weakref.ref(x), weakref.ref(cache)
        del x
        assert source() is None
        del cache
        assert target() is None
    finally:
        gc.enable()
