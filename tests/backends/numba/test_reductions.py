"""The reductions' paths that small tensors in random layouts seldom take."""

from functools import partial

import numpy as np
import pytest
from hypothesis import strategies as st

import tilebook as tb
import tilebook_reference as ref
from tests.cases import Operand
from tests.reductions import (
    Drawn,
    Variant,
    assert_admitted,
    assert_right_on_any_threads,
    for_all,
    long_rows,
    values,
    windows,
)
from tests.support import TYPES, Memory, assert_same_bits, random_values
from tilebook.api.call import forget_plans
from tilebook.backends.numba.nest import traffic
from tilebook.testing import bounds
from tilebook.testing._strategies import Blocked

pytestmark = pytest.mark.usefixtures("restored_threads")
IMAGE = np.ones((2, 32, 9, 40), "f4")


def plain(x, tag=None, dtype=None):
    return tb.reorder(x, tag, dtype=dtype, backend="reference")


@pytest.mark.parametrize(
    "variant",
    [
        Variant("max"),
        Variant("avg", "u8", "u8"),
        Variant("avg", "bf16", "bf16"),
        Variant("max", extras="post_ops"),
    ],
    ids=str,
)
def test_pooling_with_channels_side_by_side(variant):
    def holds(data):
        channels = data.draw(st.sampled_from((64, 70, 21)))
        sizes = data.draw(st.lists(st.integers(1, 7), min_size=1, max_size=3))
        shape, rank = (2, channels, *sizes), 2 + len(sizes)
        format = Blocked((0, *range(2, rank), 1))
        if channels == 21:
            format = Blocked(tuple(range(rank)), ((1, 16),))
        case, counts_pad = Drawn(data, variant, "numba"), data.draw(st.booleans())
        case.common = format if data.draw(st.sampled_from((1, 1, 0))) else None
        x = case.operand(shape, variant.src, format, wild=variant.op == "max")
        how = data.draw(windows(sizes, variant.op == "avg" and counts_pad))
        if data.draw(st.sampled_from((0, 0, 1))):
            how = {"kernel_size": sizes}
        how["count_include_pad"] = counts_pad
        call = partial(tb.pool, variant.op, x, **how, dtype=variant.dst)
        case.check(call, bounds.pool(variant.op, x, **how))

    for_all(holds, 25)


@pytest.mark.parametrize(
    ("shape", "tag", "how", "impl"),
    [
        ((1, 2, 3, 20_000), "nchw", {"kernel_size": 3, "padding": 1}, "vectors"),
        ((1, 2, 300, 50), "nchw", {"kernel_size": 3, "stride": 2}, "vectors"),
        ((1, 3, 4, 9000), "nhwc", {"kernel_size": 3, "padding": 2}, "vectors"),
        ((1, 16, 4, 2000), "nhwc", {"kernel_size": 3, "padding": 1}, "vectors"),
        ((3, 528, 3, 3), "nhwc", {"kernel_size": 3}, "vectors"),
        ((3, 32, 3, 3), "nChw16c", {"kernel_size": 3}, "vectors"),
        ((2, 3, 70, 90), "nchw", {"kernel_size": 40, "padding": 9}, "general"),
        ((2, 20, 500), "nwc", {"kernel_size": 200, "stride": 70}, "general"),
        ((1, 5, 500), "nCw4c", {"kernel_size": 99, "dilation": 2}, "general"),
    ],
)
@pytest.mark.parametrize("op", ["max", "avg"])
def test_long_lines_and_large_windows(op, shape, tag, how, impl):
    x, how = plain(values(shape, "f32", 0), tag), how | {"count_include_pad": False}
    assert tb.plan(tb.pool, op, x, **how).impl == f"numba:{impl}"
    assert_right_on_any_threads(
        partial(tb.pool, op, x, **how), bounds.pool(op, x, **how)
    )


@pytest.mark.parametrize("scale", [0.3, -0.3])
@pytest.mark.parametrize("tag", ["nchw", "nhwc"])
@pytest.mark.parametrize("taps", [3, (2, 40), (9, 40)])
def test_max_pooling_compares_the_bytes_under_one_scale(scale, tag, taps):
    stored = plain(random_values(IMAGE.shape, "u8", 0), tag)
    call = partial(tb.pool, "max", tb.asarray(stored, tb.Quant(scale, 7)), taps)
    assert_same_bits(call(), call(backend="reference"))


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize("op", ["max", "min"])
def test_keys_keep_the_order_of_all_floats(op, dtype):
    """Every bf16, and so every sign and exponent, against numbers of each kind."""
    every = np.arange(2**16, dtype="u2").view(TYPES["bf16"]).astype(TYPES[dtype])
    others = np.array([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan], every.dtype)
    x = np.stack(np.broadcast_arrays(every, others[:, None]))
    expected = tb.reduce(op, x, 0, backend="reference")
    assert_same_bits(tb.reduce(op, x, 0), expected, any_nan=True)


def test_bf16_results_keep_subnormals_and_nan():
    """AVX-512's own conversion would flush the first, and keep the other's payload."""
    bits = np.random.default_rng(0).integers(0, 2**32, (1, 4000), "u4")
    bits[0, :1000] &= 0x807FFFFF
    x = bits.view("f4")
    y = tb.reduce("max", x, 0, dtype="bf16")
    assert_same_bits(y, ref.convert(x[0], TYPES["bf16"]), any_nan=True)


@pytest.mark.parametrize(
    ("shape", "tag", "axis"),
    [((2, 70_001), "ab", 1), ((3, 40_001, 2), "aBc16b", 1), ((300, 700), "ab", 0)],
)
def test_softmax_of_rows_in_several_pieces(shape, tag, axis):
    x = plain(values(shape, "f32", 0), tag)
    allowed = bounds.softmax(x, axis)
    assert_right_on_any_threads(partial(tb.softmax, x, axis), allowed)
    assert_admitted(allowed, tb.softmax(x, axis, out=x))


def test_one_long_row_is_shared_among_threads():
    tb.set_num_threads(4)
    x = long_rows((300_007,), "a")
    for call in (tb.softmax, x), (tb.layer_norm, x), (tb.reduce, "sum", x):
        assert "Each of 4 threads" in " ".join(tb.plan(*call).explain().split())


@pytest.mark.parametrize("length", [64, 77])
def test_large_results_are_streamed_at_any_alignment(length, monkeypatch, request):
    monkeypatch.setattr(traffic, "LARGE_BYTES", 0)
    forget_plans()
    request.addfinalizer(forget_plans)
    format, shape = Blocked((0, 2, 1)), (3, length, 8)
    x = Memory(Operand(shape, "f32", format), values(shape, "f32", 0)).tensor
    for call, allowed in (
        (partial(tb.rms_norm, x, axis=1), bounds.rms_norm(x, axis=1)),
        (partial(tb.pool, "avg", x, 2), bounds.pool("avg", x, 2)),
    ):
        y = Memory(Operand(allowed.truth.shape, "f32", format))
        assert_admitted(allowed, call(out=y.tensor))
        y.assert_holds(y.values())


@pytest.mark.parametrize(
    ("call", "options", "impl", "reason"),
    [
        ((tb.softmax, IMAGE[..., ::2]), {}, "general", "input 0: a stride of 2"),
        ((tb.softmax, IMAGE), {"dtype": "u4"}, "general", "result: two values"),
        ((tb.pool, "max", IMAGE, 2), {"layout": "nhwc"}, "elements", "a stride of 32"),
        ((tb.pool, "max", IMAGE, (2, 33)), {}, "general", "33 taps on one axis"),
    ],
)
def test_a_slow_path_says_why(call, options, impl, reason):
    plan = tb.plan(*call, **options)
    assert plan.impl == f"numba:{impl}"
    assert reason in plan.declined[0][1]
    assert "vectors" in plan.explain()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ((tb.softmax, IMAGE), "maximum of its elements, then the sum of its exp"),
        ((tb.reduce, "min", IMAGE, 1), "minimum of its elements"),
        ((tb.pool, "avg", IMAGE, 2), "divide by the number of taps"),
        ((tb.pool, "max", plain(IMAGE, "nhwc"), 2), "stores each result itself"),
    ],
)
def test_a_plan_explains_itself(call, words):
    plan = tb.plan(*call)
    assert (plan.impl, plan.declined) == ("numba:vectors", ())
    assert words in " ".join(plan.explain().split())
    assert plan.assembly().startswith("Loop 1: vectorized")
