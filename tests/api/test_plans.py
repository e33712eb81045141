"""Plans, default layouts, and the reasons that a fast path gives for declining."""

import subprocess
import sys

import numpy as np
import pytest

import tilebook as tb
import tilebook_reference as ref
from tests.support import assert_same_bits, random_values


def tensor(shape, tag, dtype="f32", seed=0):
    return tb.reorder(random_values(shape, dtype, seed), tag, backend="reference")


def test_a_plan_runs_nothing_until_asked(backend):
    x, y = np.ones((2, 3), np.float32), np.zeros((2, 3), np.float32)
    plan = tb.plan(tb.reorder, x, out=y, backend=backend)
    assert plan.impl.startswith(f"{backend}:")
    assert not y.any()
    for value in (2, 3):
        x[:] = value
        assert plan.run() is plan.out
        assert (y == value).all()


def test_a_plan_takes_other_inputs_like_its_own(backend):
    xs, others = ([tensor((2, 3), "ab", seed=s + i) for i in (0, 1)] for s in (0, 2))
    plan = tb.plan(tb.concat, xs, axis=1, backend=backend)
    assert_same_bits(plan.run(others), ref.concat([*map(np.asarray, others)], 1))
    assert_same_bits(plan.run(), ref.concat([*map(np.asarray, xs)], 1))


def test_a_plan_may_be_given_its_own_output(backend):
    x = random_values((2, 12), "f32")
    plan = tb.plan(tb.shuffle, x, groups=3, backend=backend)
    assert_same_bits(plan.run(plan.run()), ref.shuffle(ref.shuffle(x, 3), 3))


@pytest.mark.parametrize(
    "other", [((2, 4), "ab"), ((2, 3), "ba"), ((2, 3), "ab", "u8")], ids=str
)
def test_a_plan_refuses_inputs_unlike_its_own(other):
    y = np.zeros((2, 3), np.float32)
    plan = tb.plan(tb.reorder, tensor((2, 3), "ab"), out=y)
    with pytest.raises((TypeError, ValueError), match="plan"):
        plan.run(tensor(*other))
    assert not y.any()


def test_two_plans_of_one_problem_keep_their_own_buffers(backend):
    xs = [random_values((2, 3), "f32", seed) for seed in (0, 1)]
    plans = [tb.plan(tb.reorder, x, "ba", backend=backend) for x in xs]
    for result, x in zip([plan.run() for plan in plans], xs, strict=True):
        assert_same_bits(result, x)


def test_only_primitives_can_be_planned():
    with pytest.raises(TypeError, match="reorder"):
        tb.plan(np.add, 1, 2)


def test_results_follow_the_layout_of_their_input():
    x = tensor((2, 6, 3, 3), "nChw4c")
    assert tb.reorder(x).layout == tb.shuffle(x, groups=2).layout == x.layout
    assert tb.reorder(np.zeros((4, 6), np.float32).T[::2]).layout.tag == "ba"
    assert_same_bits(tb.reorder(x, "any"), x)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((8, "abc"), (8, "aBc8b"), "aBc8b"),  # the first blocked input, if aligned
        ((3, "acb"), (8, "aBc8b"), "acb"),  # else the first plain one
        ((1, "acb"), (3, "cba"), "cba"),  # that is longer than 1 on the axis
        ((3, "aBc8b"), (8, "aBc8b"), "abc"),  # else row-major
    ],
)
def test_default_layout_of_concat(first, second, expected):
    xs = [tensor((2, channels, 5), tag) for channels, tag in (first, second)]
    assert tb.concat(xs, axis=1).layout.tag == expected


def test_simple_takes_aligned_blocks_with_a_last_tail(fast_backend):
    xs = [tensor((2, channels, 5), "aBc8b") for channels in (16, 3)]
    plan = tb.plan(tb.concat, xs, axis=1, backend=fast_backend)
    assert (plan.impl, plan.declined) == (f"{fast_backend}:simple", ())


@pytest.mark.parametrize(
    ("inputs", "how", "words"),
    [
        ([((2, 8), "ab"), ((2, 8), "ab")], {"dtype": "s8"}, "type"),
        ([((2, 8), "ab", "f64")] * 2, {}, "f64|float64"),
        ([((2, 8), "aB8b"), ((2, 8), "ab")], {}, "block"),
        ([((2, 3), "aB8b"), ((2, 8), "aB8b")], {"layout": "aB8b"}, "block"),
        ([((2, 3, 4), "abc"), ((2, 3, 4), "acb")], {}, "stride"),
        ([((2,) * 7, "abcdefg")] * 2, {}, "7"),
    ],
)
def test_simple_says_why_it_declines(fast_backend, inputs, how, words):
    xs = [tensor(*description) for description in inputs]
    plan = tb.plan(tb.concat, xs, axis=1, backend=fast_backend, **how)
    name, reason = plan.declined[0]
    assert name.endswith("simple")
    assert not plan.impl.endswith("simple")
    assert any(word in reason for word in words.split("|")), reason


@pytest.mark.parametrize("tag", ["ab", "aB4b"])
def test_concat_of_a_thousand_inputs(backend, tag):
    xs = [random_values((2, 1 + seed % 3), "f32", seed) for seed in range(1000)]
    assert_same_bits(tb.concat(xs, 1, layout=tag, backend=backend), ref.concat(xs, 1))


def test_importing_loads_no_back_end():
    code = "import sys, tilebook; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "pyopencl", "matplotlib", "hypothesis"} & set(loaded)


def test_every_run_copies_an_input_that_it_would_overwrite(backend):
    x = np.arange(6, dtype="f4")
    plan = tb.plan(tb.reorder, x[::-1], out=x, backend=backend)
    assert x[0] == 0
    assert [np.asarray(plan.run())[0] for _ in range(3)] == [5, 0, 5]


def test_every_run_rereads_and_refills_arrays_that_cannot_be_shared():
    x, y = (np.zeros(3, "i1, f4")["f1"] for _ in range(2))
    plan = tb.plan(tb.reorder, x, post_ops=[tb.Sum()], out=y, backend="reference")
    for value in (2, 3):
        x[:], y[:] = value, 10
        assert_same_bits(plan.run(), np.full(3, 10 + value, "f4"))
        assert (y == 10 + value).all()
