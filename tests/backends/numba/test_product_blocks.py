"""With tiny blocks, a small product has all the cuts of a huge one."""

import tracemalloc
from math import prod
from unittest import mock

import numpy as np
import pytest

import tilebook as tb
from tests.backends.numba.emulation import at_level
from tests.support import assert_same_bits, random_values
from tilebook.api import call
from tilebook.backends.numba.product import driver, levels, tiles
from tilebook.lowering.product import blocks, schedule


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(levels, "cache_bytes", lambda: (1 << 10, 8 << 10))
    monkeypatch.setattr(blocks, "MOST_ROWS", 6)
    with at_level(levels.level().name, emulated=False):  # it forgets the plans
        yield


@pytest.fixture
def schedules(monkeypatch):
    """Those that are made from now on."""
    made = []
    monkeypatch.setattr(
        driver, "schedule", lambda *x: made.append(schedule.schedule(*x)) or made[-1]
    )
    with at_level(levels.level().name, emulated=False):
        yield made


def _tensor(shape, tag, dtype="f32", quant=None, seed=0):
    values = np.random.default_rng(seed).integers(0, 8, shape, np.uint8)
    stored = tb.reorder(values, tag, dtype=dtype, backend="reference")
    return tb.asarray(stored, quant)


def agree(primitive, *operands, **options):
    ours = primitive(*operands, **options, backend="numba")
    assert_same_bits(ours, primitive(*operands, **options, backend="reference"))


def _by_row(group):
    return tb.Quant(2.0 ** (np.arange(-(-48 // group)) % 3), 3, block=(group, None))


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize(
    "a",
    [
        lambda: _tensor((48, 64), "ab"),
        lambda: _tensor((48, 64), "ab")[::-1],
        lambda: _tensor((48, 64), "Ab4a"),
        lambda: _tensor((48, 64), "ab", "u8", _by_row(12)),
        lambda: _tensor((48, 65), "ab", "u4")[:, 1:],
    ],
    ids=["plain", "reversed", "blocked", "groups of rows", "odd nibbles"],
)
def test_matmul_in_many_blocks(a):
    a = a()
    b = _tensor((64, 32), "ab", "s8" if a.quant else "f32", seed=1)
    residual = [tb.Binary("add", _tensor((48, 32), "ab", seed=2))]
    agree(tb.matmul, a, b, post_ops=residual)


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize(("tag", "stride"), [("nhwc", 1), ("nhwc", 2), ("nchw", 1)])
def test_conv_in_many_blocks(tag, stride):
    x, w = _tensor((2, 8, 9, 24), tag), _tensor((16, 8, 3, 3), "oihw", seed=1)
    agree(tb.conv, x, w, stride=stride, padding=1)


def _by_column(group):
    scales = 2.0 ** (np.arange(-(-200 // group)) % 3)
    return tb.Quant(scales, 3, block=(None, group))


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize(
    "b",
    [
        lambda: _tensor((64, 200), "ab"),
        lambda: _tensor((64, 200), "ab")[:, ::-1],
        lambda: _tensor((64, 200), "Ba48b"),
        lambda: _tensor((64, 200), "ab", "s8", _by_column(24)),
        lambda: _tensor((64, 201), "ab", "u4")[:, 1:],
    ],
    ids=["plain", "reversed", "blocked", "groups of columns", "odd nibbles"],
)
def test_matmul_in_many_columns(b):
    a, b = _tensor((24, 64), "ab", seed=1), b()
    residual = [tb.Binary("add", _tensor((24, 200), "ab", seed=2))]
    agree(tb.matmul, a, b, post_ops=residual)


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("tag", ["nhwc", "nChw16c"])
@pytest.mark.parametrize(("groups", "channels"), [(5, 40), (192, 192)])
def test_conv_in_many_groups(tag, groups, channels):
    x = _tensor((1, channels, 2, 12), tag)
    w = _tensor((channels, channels // groups, 1, 3), "oihw", seed=1)
    agree(tb.conv, x, w, groups=groups)


def _bytes_to_plan(primitive, a_shape, b_shape, **options):
    a, b = np.empty(a_shape, "f4"), np.empty(b_shape, "f4")
    out = tb.plan(primitive, a, b, **options)._out
    call.forget_plans()
    tracemalloc.start()
    tb.plan(primitive, a, b, out=out, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.usefixtures("tiny_blocks")
def test_a_plan_is_small_whatever_the_sizes():
    for m, n, k in (
        (48, 64, 96),
        (1 << 16, 64, 96),
        (48, 1 << 16, 96),
        (48, 64, 1 << 16),
    ):
        assert _bytes_to_plan(tb.matmul, (m, k), (k, n)) < 64 << 10
    volume, cube = (1, 1, 32, 32, 32), (1, 1, 19, 19, 19)
    assert _bytes_to_plan(tb.conv, volume, cube, padding="same") < 64 << 10


@pytest.mark.parametrize("tag", ["ab", "ba"])
def test_the_blocks_for_the_largest_caches_fit_in_scratch_memory(monkeypatch, tag):
    monkeypatch.setattr(levels, "cache_bytes", lambda: (128 << 10, 2 << 20))
    a, out = (tb.empty(tb.Layout((8192, 8192), tag), "f32") for _ in range(2))
    with at_level(levels.level().name, emulated=False):
        assert tb.plan(tb.matmul, a, a, out=out).impl.startswith("numba")


def test_all_shapes_share_a_few_kernels(monkeypatch):
    kernels, some = set(), mock.Mock(address=0)
    monkeypatch.setattr(driver, "micro_kernel", lambda x: kernels.add(x) or some)
    with at_level(levels.level().name, emulated=False):
        for n, k in (768, 768), (300, 100), (129, 33), (40, 64), (7, 5):
            w = tb.pack_weights(np.ones((k, n), "f4"), backend="reference")
            for m in (*range(1, 20), 49, 80):
                tb.plan(tb.matmul, np.ones((m, k), "f4"), w)
    assert len(kernels) <= 7


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("dtype", ["f32", "u8"])
def test_sums_of_many_passes(dtype):
    def operand(shape, tag, seed, block=None):
        grid = tb.Granularity(shape, block=block).grid
        scales = 2.0 ** np.random.default_rng(seed).integers(0, 3, grid)
        quant = tb.Quant(scales, 3, block=block) if dtype == "u8" else None
        return _tensor(shape, tag, dtype, quant, seed)

    a, b = operand((18, 400), "ab", 0), operand((400, 16), "Ab24a", 1, (24, 1))
    agree(tb.matmul, a[:, ::-1], b)
    agree(tb.brgemm, operand((20, 18, 8), "abc", 2), operand((20, 8, 16), "abc", 3))
    x, w = operand((1, 8, 90), "acb", 4), operand((16, 8, 24), "abc", 5)
    agree(tb.conv, x, w, dilation=2, padding=3)


@pytest.mark.parametrize("columns", [32, 64])
def test_a_whole_strip_is_rounded_and_saturated_to_bytes(columns):
    odd = [np.nan, np.inf, -np.inf, 3e9, -3e9, 0.5, 1.5, -0.6, 254.5, 255.5]
    b = np.append(odd, 4.5 * np.arange(columns - len(odd))).astype("f4")[None]
    agree(tb.matmul, np.ones((6, 1), "f4"), b, dtype="u8")


def test_a_scale_for_each_k_is_called_slow_with_the_cure():
    a, stored = _tensor((4, 64), "ab", "u8"), _tensor((64, 16), "ab", "s8", seed=1)
    by_k, by_column = (
        tb.asarray(stored, tb.Quant(2.0 ** (np.arange(n) % 3), axis=axis))
        for axis, n in enumerate(stored.shape)
    )
    ((_, why),) = tb.plan(tb.matmul, a, by_k).declined
    assert "after every 1 element" in why
    assert "axis=-1" in why
    assert not tb.plan(tb.matmul, a, by_column).declined
    agree(tb.matmul, a, by_k)


@pytest.mark.parametrize(
    ("rows", "left", "right", "block", "words"),
    [
        (1, "bf16", "bf16", None, "from bf16 in registers"),
        (1, "s8", "s4", (32, 1), "from s4 in registers"),
        (24, "bf16", "s8", (32, 1), "sums of bf16 x bf16"),
        (24, "bf16", "u4", (None, 1), "sums of bf16 x bf16"),
        (24, "u8", "s8", (32, 1), "sums of u8 x s8"),
    ],
)
def test_narrow_weights_get_the_instruction_that_suits(rows, left, right, block, words):
    shape = 96, levels.LEVELS["avx512_bf16"].dots[0].width
    grid = tb.Granularity(shape, block=block).grid
    scales = 2.0 ** np.random.default_rng(0).integers(0, 3, grid)
    quant = block and tb.Quant(scales, 3 if right == "u4" else 0, block=block)
    a, b = _tensor((rows, 96), "ab", left), _tensor(shape, "ab", right, quant, seed=1)
    with at_level("avx512_bf16", not levels.is_here(levels.LEVELS["avx512_bf16"])):
        b = tb.pack_weights(b, backend="reference") if right == "s4" else b
        assert words in tb.plan(tb.matmul, a, b, dtype="f32").inner_loop
        agree(tb.matmul, a, b, dtype="f32")


def test_quantized_weights_are_never_expanded_whole():
    w = tb.pack_weights(_tensor((1024, 1024), "ab", "s4"), backend="reference")
    x = _tensor((24, 1024), "ab")
    out = tb.matmul(x, w)
    tracemalloc.start()
    tb.matmul(x[:], w, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < w.data.nbytes // 8
    assert_same_bits(out, np.asarray(x) @ np.asarray(w).astype("f4"))


@pytest.mark.parametrize("name", ["s4", "u4", "f4_e2m1"])
def test_every_nibble_is_unpacked_in_every_place(name):
    codes = np.add.outer(np.arange(8), np.arange(16)).astype(np.uint8) % 16
    w = tb.asarray(codes.view(tb.empty(tb.Layout(()), name).dtype))
    packed = tb.pack_weights(w, backend="reference")
    for k, row in enumerate(np.eye(8, dtype="f4")):
        plan = tb.plan(tb.matmul, row, packed)
        assert f"from {name} in registers" in plan.inner_loop
        assert np.array_equal(plan.run(), np.asarray(w)[k].astype("f4"))


@pytest.mark.usefixtures("restored_threads")
def test_a_plan_follows_a_later_change_of_the_thread_count(schedules):
    a, b = _tensor((54, 64), "ab"), _tensor((64, 96), "ab", seed=1)
    tb.set_num_threads(1)
    plan = tb.plan(tb.matmul, a, b)
    tb.set_num_threads(2)
    assert_same_bits(plan.run(), np.asarray(a) @ np.asarray(b))
    assert [x.task_count for x in schedules] == [1, 2]


@pytest.mark.parametrize("groups", [1, 64])
def test_asking_for_memory_ahead_changes_no_result(monkeypatch, groups):
    monkeypatch.setattr(tiles, "FAR_BYTES", 0)
    x, w = _tensor((1, 64, 1, 8), "nhwc"), _tensor((64, 64 // groups, 1, 1), "oihw")
    with at_level(levels.level().name, emulated=False):
        agree(tb.conv, x, w, groups=groups)


def test_a_left_operand_that_comes_from_memory(tiny_blocks):
    a, b = _tensor((2, 130, 128), "abc"), _tensor((2, 128, 32), "abc", seed=1)
    assert_same_bits(tb.brgemm(a, b), tb.brgemm(a, b, backend="reference"))


@pytest.mark.parametrize("dtype", ["u8", "s8"])
def test_a_depthwise_filter_reads_bytes_where_they_lie(dtype):
    x = tb.reorder(random_values((1, 16, 1, 13), dtype), "nhwc", backend="reference")
    w = random_values((16, 1, 1, 3), "s8", seed=1)
    plan = tb.plan(tb.conv, x, w, groups=16, stride=2)
    assert "blocks of a" not in plan.inner_loop
    expected = tb.conv(x, w, groups=16, stride=2, backend="reference")
    assert_same_bits(plan.run(), expected)


@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2), (2, 2)])
def test_neighbouring_pixels_share_their_loads_in_a_depthwise_filter(stride, dilation):
    x, w = _tensor((1, 16, 4, 31), "nhwc"), _tensor((16, 1, 3, 3), "hwio", seed=1)
    agree(tb.conv, x, w, groups=16, padding=1, stride=stride, dilation=dilation)


@pytest.mark.parametrize(
    ("x", "w", "dtype", "how"),
    [
        ((1, 1, 7, 70), (1, 1, 3, 3), "f32", {"padding": 1}),
        (
            (2, 3, 5, 41),
            (2, 3, 2, 4),
            "f32",
            {"padding": [(0, 2), (5, 3)], "dilation": 2},
        ),
        (
            (2, 3, 4, 40),
            (3, 1, 3, 3),
            "f32",
            {"padding": 1, "groups": 3, "stride": (2, 1)},
        ),
        ((1, 2, 150), (1, 2, 64), "f32", {}),
        ((2, 1, 15, 20), (8, 1, 3, 5), "f32", {"padding": (1, 0)}),
        ((1, 1, 3, 40), (2, 1, 3, 3), "u8", {"padding": 2}),
        (
            (1, 2, 3, 75),
            (2, 2, 3, 4),
            "f32",
            {"padding": [(1, 1), (3, 2)], "stride": 2},
        ),
    ],
)
def test_few_channels_put_pixels_in_the_lanes(x, w, dtype, how):
    x = _tensor(x, "abx", dtype)
    w = _tensor(w, "abx", "s8" if dtype == "u8" else dtype, seed=1)
    plan = tb.plan(tb.conv, x, w, **how)
    assert "lanes along channels" in plan.inner_loop
    residual = tb.Binary("add", _tensor(plan.run().shape, "abx", seed=2))
    bias = np.arange(w.shape[0], dtype="f4")
    agree(tb.conv, x, w, bias=bias, post_ops=[residual], **how)


def test_a_quantized_photograph_puts_pixels_in_the_lanes():
    x = _tensor((1, 3, 3, 40), "nhwc", "u8", tb.Quant(0.5, 3))
    w = _tensor((1, 3, 3, 3), "oihw", "s8", tb.Quant(0.25), seed=1)
    assert "lanes along channels" in tb.plan(tb.conv, x, w, padding=1).inner_loop
    agree(tb.conv, x, w, padding=1)


@pytest.mark.parametrize("tag", ["nhwc", "nchw"])
def test_three_channels_of_bf16_are_padded_with_zeros(tag):
    """The channel that follows a pixel's third is the next pixel's, here infinite."""
    values = np.random.default_rng(0).integers(0, 8, (1, 3, 1, 42)).astype("f4")
    values[..., 1::2] = np.inf
    x = tb.reorder(values, tag, dtype="bf16", backend="reference")
    w = _tensor((32, 3, 1, 1), "oihw", "bf16", seed=1)
    agree(tb.conv, x, w, stride=2, layout="nhwc")


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_planes_of_a_few_channels_are_interleaved(channels):
    x = _tensor((2, channels, 3, 37), "nchw")
    w = _tensor((16, channels, 3, 3), "oihw", seed=1)
    assert "blocks of a" in tb.plan(tb.conv, x, w, stride=2, padding=1).inner_loop
    agree(tb.conv, x, w, stride=2, padding=1)


def test_a_whole_strip_is_rounded_to_bf16():
    odd = [np.nan, np.inf, 1e-40, -1e-39, 3.4e38, 257, 259, -0.0]
    usual = 1 + np.arange(128 - len(odd)) / 256
    b = np.append(odd, usual).astype("f4")[None]
    agree(tb.matmul, np.ones((6, 1), "f4"), b, dtype="bf16")


@pytest.mark.usefixtures("restored_threads")
def test_two_threads_get_equal_shares(schedules):
    """A copy of a holds fewer than half of these rows, but over a third."""
    x = _tensor((1, 72, 28, 28), "nchw")
    tb.set_num_threads(2)
    with mock.patch.object(levels, "cache_bytes", return_value=(32 << 10, 768 << 10)):
        tb.plan(tb.conv, x, _tensor((16, 72, 1, 1), "oihw"), layout="nhwc")
    (plan,) = schedules
    assert plan.task_count == 2
    assert plan.tasks.stacks.longest * prod(x.longest for x in plan.tasks.rows) == 392
