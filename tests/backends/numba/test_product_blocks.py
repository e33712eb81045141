"""With tiny blocks, a small product has all the cuts and repeats of a huge one."""

import tracemalloc
from math import prod

import numpy as np
import pytest

import tilebook as tb
from tests.backends.numba.emulation import at_level
from tests.support import assert_same_bits, random_values
from tilebook.backends.numba.product import levels
from tilebook.lowering.product import blocks, calls


@pytest.fixture
def tiny_blocks(monkeypatch):
    for name, value in {"PASS_LANES": 32, "MOST_ROWS": 6, "B_BYTES": 1}.items():
        monkeypatch.setattr(blocks, name, value)
    with at_level(levels.level().name, emulated=False):  # it forgets the plans
        yield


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


@pytest.mark.usefixtures("tiny_blocks", "restored_threads")
def test_ten_times_the_blocks_need_no_more_planning(monkeypatch):
    tb.set_num_threads(1)  # or the cuts would depend on the machine
    planned, sweeps = [], calls.sweeps
    monkeypatch.setattr(calls, "sweeps", lambda *x: planned.append(x) or sweeps(*x))

    def count(m, n, k):
        planned.clear()
        tb.plan(tb.matmul, np.ones((m, k), "f4"), np.ones((k, n), "f4"))
        return len(planned)

    usual = count(48, 256, 96)
    for larger in (480, 256, 96), (48, 2560, 96), (48, 256, 960):
        assert 0 < count(*larger) <= usual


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
def test_a_plan_follows_a_later_change_of_the_thread_count(monkeypatch):
    cut_for, tasks = [], blocks.tasks
    monkeypatch.setattr(blocks, "tasks", lambda *x: cut_for.append(x[-1]) or tasks(*x))
    a, b = _tensor((54, 64), "ab"), _tensor((64, 96), "ab", seed=1)
    tb.set_num_threads(1)
    plan = tb.plan(tb.matmul, a, b)
    tb.set_num_threads(2)
    assert_same_bits(plan.run(), np.asarray(a) @ np.asarray(b))
    assert cut_for == [1, 2]


def test_a_left_operand_that_comes_from_memory(monkeypatch, tiny_blocks):
    monkeypatch.setattr(blocks, "FAR_BYTES", 0)
    a, b = _tensor((5, 18, 16), "abc"), _tensor((5, 16, 32), "abc", seed=1)
    assert_same_bits(tb.brgemm(a, b), tb.brgemm(a, b, backend="reference"))


@pytest.mark.parametrize("dtype", ["u8", "s8"])
def test_a_depthwise_filter_reads_bytes_where_they_lie(dtype):
    x = tb.reorder(random_values((1, 16, 1, 13), dtype), "nhwc", backend="reference")
    w = random_values((16, 1, 1, 3), "s8", seed=1)
    plan = tb.plan(tb.conv, x, w, groups=16, stride=2)
    assert "blocks of a" not in plan.inner_loop
    expected = tb.conv(x, w, groups=16, stride=2, backend="reference")
    assert_same_bits(plan.run(), expected)


@pytest.mark.usefixtures("restored_threads")
def test_two_threads_get_equal_shares(monkeypatch):
    """A copy of a holds fewer than half of these rows, but over a third."""
    cuts, tasks = [], blocks.tasks
    monkeypatch.setattr(blocks, "tasks", lambda *x: cuts.append(tasks(*x)) or cuts[-1])
    x = _tensor((1, 72, 28, 28), "nchw")
    tb.set_num_threads(2)
    tb.plan(tb.conv, x, _tensor((16, 72, 1, 1), "oihw"), layout="nhwc")
    assert [sum(prod(map(len, box)) for box in x.rows) for x in cuts[0]] == [392, 392]
