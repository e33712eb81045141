"""The paths that small tensors do not take: general, threaded, streaming."""

import ctypes
import mmap
import sys
from functools import partial

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

import tilebook as tb
import tilebook_reference as ref
from tests.cases import concats, reorders, shuffles
from tests.support import (
    Memory,
    assert_same_bits,
    dtype_of,
    filled,
    random_values,
    spec,
)
from tilebook.api.call import forget_plans
from tilebook.backends.numba import concat, reorder, shuffle
from tilebook.backends.numba.caches import cache_sizes
from tilebook.backends.numba.nest import general, panels, runs, traffic
from tilebook.lowering import Declined
from tilebook.problems.concat import describe as describe_concat
from tilebook.problems.reorder import Reorder
from tilebook.problems.shuffle import Shuffle
from tilebook.testing._strategies import blocked


@pytest.fixture(scope="module", autouse=True)
def _many_parts_on_three_threads():
    before = tb.get_num_threads()
    tb.set_num_threads(3)
    with pytest.MonkeyPatch.context() as patch:
        for module in (general, panels, runs):
            patch.setattr(module, "count_parts", lambda traffic, pieces: 7)
        yield
    tb.set_num_threads(before)


def run(module, name, problem, y, xs):
    kernel = dict(module.IMPLEMENTATIONS)[name](problem)
    kernel([memory.tensor._buffer for memory in (y, *xs)], ())


@pytest.mark.parametrize(("src", "dst"), [("f32", "f32"), ("S3", "S3"), ("f32", "u4")])
@given(data=st.data())
def test_general_reorder(src, dst, data):
    case = data.draw(reorders(src, dst))
    (x, values), y = filled(case.src), Memory(case.dst)
    run(reorder, "general", Reorder((spec(x),), spec(y)), y, [x])
    y.assert_holds(ref.convert(values, dtype_of(dst)))


@pytest.mark.parametrize("dtype", ["f32", "u8", "s4"])
@given(data=st.data())
def test_general_and_simple_concat(dtype, data):
    case = data.draw(concats([dtype], dtype))
    xs, values = zip(*(filled(s, i) for i, s in enumerate(case.srcs)), strict=True)
    y = Memory(case.dst)
    problem = describe_concat((*map(spec, xs),), spec(y), case.axis, None, None)
    run(concat, "general", problem, y, xs)
    y.assert_holds(ref.concat(values, case.axis))
    try:
        run(concat, "simple", problem, y := Memory(case.dst), xs)
    except Declined:
        return
    y.assert_holds(ref.concat(values, case.axis))


@given(shuffles("f32"))
def test_general_shuffle(case):
    (x, values), y = filled(case.src), Memory(case.dst)
    run(
        shuffle, "general", Shuffle((spec(x),), spec(y), case.axis, case.groups), y, [x]
    )
    y.assert_holds(ref.shuffle(values, case.groups, case.axis))


def test_simple_copies_runs_of_every_length():
    xs = [random_values((3, n), "u8", n) for n in [*range(140), 511, 512, 513, 5000]]
    plan = tb.plan(tb.concat, xs, axis=1)
    assert plan.impl == "numba:simple"
    assert_same_bits(plan.run(), np.concatenate(xs, axis=1))


@pytest.mark.parametrize("shift", [0, 4, 16])
@pytest.mark.parametrize("tag", ["acdb", "aBcd16b", "abcd"])
def test_a_result_too_large_for_the_cache_at_any_alignment(tag, shift):
    x, layout = random_values((24, 64, 56, 56), "f32"), tb.Layout((24, 64, 56, 56), tag)
    raw = tb.empty(tb.Layout((4 * layout.span + 128,)), "u8").data
    end = shift + 4 * layout.span
    for primitive, argument in ((tb.reorder, x), (tb.concat, [x[:10], x[10:]])):
        raw[:] = 0xAB
        y = primitive(argument, out=tb.from_buffer(raw[shift:], layout, "f32"))
        assert np.array_equal(np.asarray(y).view("u4"), x.view("u4"))
        assert set(raw[:shift]) | set(raw[end:]) == {0xAB}


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize(
    ("channels", "src", "dst"),
    [
        (3, "nhwc", "nchw"),
        (3, "nchw", "nhwc"),
        (17, "nhwc", "nChw16c"),
        (17, "nchw", "nhwc"),
    ],
)
@pytest.mark.parametrize("dtype", ["u8", "f32"])
def test_no_load_passes_the_end_of_its_input(channels, src, dst, dtype):
    """Guard bytes see only stores. A page that cannot be read sees loads too."""
    values, room = random_values((1, channels, 5, 7), dtype), mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, 2 * room), np.uint8)
    fence = ctypes.c_void_p(pages.ctypes.data + room)
    assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(room), 0) == 0
    last = pages[room - values.nbytes : room]
    x = tb.reorder(
        values, out=tb.from_buffer(last, tb.Layout(values.shape, src), dtype)
    )
    assert_same_bits(tb.reorder(x, dst), values)


@pytest.mark.parametrize(("src", "dst"), [("f32", "f32"), ("f32", "u8")])
@given(data=st.data())
def test_tiles_as_if_nothing_fitted_the_cache(src, dst, data):
    case = data.draw(reorders(src, dst, outputs=blocked))
    (x, values), y = filled(case.src), Memory(case.dst)
    roomy = tb.empty(tb.Layout((y.raw.size + 64,)), "u8").data
    start = roomy[data.draw(st.sampled_from([0, 16, 4])) :]
    start[: y.raw.size] = y.raw
    y.rebind(start)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(traffic, "LARGE_BYTES", 0)
        try:
            run(reorder, "tiles", Reorder((spec(x),), spec(y)), y, [x])
        except Declined:
            reject()
    y.assert_holds(ref.convert(values, dtype_of(dst)))


@pytest.mark.parametrize("shift", [0, 4])
@pytest.mark.parametrize(("a", "b"), [((301, 56), (56,)), ((3, 70_001), (70_001,))])
def test_a_large_sum_with_short_rows_or_a_long_addend(monkeypatch, a, b, shift):
    x, addend = (
        np.random.default_rng(seed).random(shape, "f4")
        for seed, shape in enumerate((a, b))
    )
    raw = tb.empty(tb.Layout((x.nbytes + 128,)), "u8").data
    raw[:] = 0xAB
    monkeypatch.setattr(traffic, "LARGE_BYTES", 0)
    forget_plans()
    y = tb.binary("add", x, addend, out=tb.from_buffer(raw[shift:], tb.Layout(a), "f4"))
    forget_plans()
    assert_same_bits(y, x + addend)
    assert set(raw[:shift]) | set(raw[shift + x.nbytes :]) == {0xAB}


def test_a_result_that_just_fits_the_cache_streams_on_one_thread(monkeypatch, request):
    x = random_values((256, 256), "f32")
    request.addfinalizer(forget_plans)
    request.addfinalizer(partial(tb.set_num_threads, tb.get_num_threads()))
    monkeypatch.setattr(traffic, "LARGE_BYTES", 2 * x.nbytes * 5 // 4)
    forget_plans()
    plan = tb.plan(tb.reorder, x)
    for threads in (1, 2):
        tb.set_num_threads(threads)
        plan.out.data[:] = 7
        assert_same_bits(plan.run(), x)
        assert ("is streamed" in " ".join(str(plan.explain()).split())) == (
            threads == 1
        )


def test_a_transpose_too_long_for_the_first_cache():
    x = random_values((70, 1001), "f32")
    assert_same_bits(tb.reorder(x, "ba"), x)


@pytest.mark.parametrize(
    ("sizes", "kib"),
    [
        (["48K", "1024K", "16384K"], (48, 1024, 16384)),
        (["48K", "4096K", "307200K"], (48, 2048, 32768)),
        (["64K", "unknown"], (64, 512, 24576)),
    ],
)
def test_the_caches_are_read_and_shared_ones_count_in_part(tmp_path, sizes, kib):
    caches = [(level, "Data", size) for level, size in enumerate(sizes, 1)]
    for k, values in enumerate([*caches, (1, "Instruction", "128K")]):
        (tmp_path / f"index{k}").mkdir()
        for name, value in zip(("level", "type", "size"), values, strict=True):
            (tmp_path / f"index{k}" / name).write_text(f"{value}\n")
    assert cache_sizes(tmp_path) == tuple(size << 10 for size in kib)


@pytest.mark.parametrize("shift", [0, 2, 16])
@pytest.mark.parametrize("shape", [(531, 300), (70, 9)])
def test_a_large_transpose_is_staged_at_any_alignment(monkeypatch, shape, shift):
    answers, dtype = [], "bf16"

    def spy(*arguments):
        answers.append(traffic.staged(*arguments))
        return answers[-1]

    monkeypatch.setattr(traffic, "LARGE_BYTES", 0)
    monkeypatch.setattr(panels, "staged", spy)
    forget_plans()
    x, layout = random_values(shape, dtype), tb.Layout(shape, "ba")
    raw = tb.empty(tb.Layout((x.nbytes + 128,)), "u8").data
    raw[:] = 0xAB
    y = tb.reorder(x, out=tb.from_buffer(raw[shift:], layout, dtype))
    forget_plans()
    assert any(answers)
    assert_same_bits(y, x)
    assert set(raw[:shift]) | set(raw[shift + x.nbytes :]) == {0xAB}
