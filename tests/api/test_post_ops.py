"""Chains of post-ops on every back end, against the reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilebook as tb
from tests.arithmetic import OPERATIONS, chained, combined, few, quarters
from tests.cases import Operand, binaries, reorders
from tests.support import THOROUGH, Memory, assert_same_bits, filled, poisoned
from tilebook.testing._strategies import Blocked

NAN = float("nan")
RELU = tb.Eltwise("relu")


@few
@given(case=binaries("f32", "s8", "f32", extra=("bf16", "u4")))
def test_operands_in_any_layout(backend, case):
    operands = case.a, case.b, *case.extra
    memories = [filled(operand, seed)[0] for seed, operand in enumerate(operands)]
    a, b, c, d = (memory.tensor for memory in memories)
    out, old = filled(case.dst, 9)
    post_ops = [tb.Binary("prelu", c), tb.Sum(-0.3), tb.Binary("sub", d)]
    expected = combined("mul", a, b, post_ops, old=old)
    tb.binary("mul", a, b, post_ops=post_ops, out=out.tensor, backend=backend)
    out.assert_holds(expected, any_nan=True)
    for memory in memories:
        memory.assert_untouched()


@pytest.mark.parametrize(("src", "dst"), [("f32", "f32"), ("u8", "s4")])
@few
@given(data=st.data())
def test_a_sum_on_any_reorder(backend, src, dst, data):
    case = data.draw(reorders(src, dst))
    (x, values), (out, old) = filled(case.src), filled(case.dst, 1)
    post_ops = [tb.Sum(0.7, zero_point=-3, stored=True)]
    tb.reorder(x.tensor, post_ops=post_ops, out=out.tensor, backend=backend)
    out.assert_holds(chained(values, post_ops, dst, old), any_nan=True)


@pytest.mark.parametrize("tag", ["abc", "acb", "aBc16b"])
def test_a_sum_adds_each_tail_once(backend, tag):
    shape = (2, 19, 37)
    out = poisoned(shape, tag, values=np.full(shape, 10))
    tb.reorder(np.ones(shape, "f4"), post_ops=[tb.Sum()], out=out, backend=backend)
    assert_same_bits(out, np.full(shape, 11, "f4"))


def test_a_sum_with_scale_0_ignores_nan(backend):
    x = np.array([1, -0.0, 2] * 11, "f4")
    out = np.array([NAN, np.inf, 5] * 11, "f4")
    tb.reorder(x, post_ops=[tb.Sum(0)], out=out, backend=backend)
    assert_same_bits(out, x)


def test_each_sum_reads_what_out_held_before(backend):
    out = np.array([13, 23, 250], "u1")
    post_ops = [tb.Sum(0.5, zero_point=3, stored=True), tb.Binary("mul", 2), tb.Sum()]
    tb.reorder(np.ones(3, "f4"), post_ops=post_ops, out=out, backend=backend)
    assert out.tolist() == [25, 45, 255]


def test_a_sum_into_an_array_that_cannot_be_shared(backend):
    records = np.ones(5, [("tag", "u1"), ("value", "f4")])
    how = {"post_ops": [tb.Sum(2)], "out": records["value"], "backend": backend}
    tb.reorder(np.ones(5, "f4"), **how)
    plan = tb.plan(tb.reorder, np.ones(5, "f4"), **how)
    plan.run(), plan.run()
    assert records.tolist() == [(1, 15)] * 5


def random_chain(length, seed, shape):
    """Mostly steps that keep values apart, so that the last cannot hide the first."""
    rng = np.random.default_rng(seed)

    def operand():
        own = [size if rng.random() < 0.5 else 1 for size in shape]
        return rng.uniform(0.5, 2, own).astype("f4")

    makers = [
        lambda: tb.Binary(str(rng.choice([*OPERATIONS[:4], "prelu"])), operand()),
        lambda: tb.Binary(str(rng.choice(OPERATIONS[:4])), rng.uniform(0.5, 2)),
        lambda: tb.Eltwise(str(rng.choice(["relu", "linear"])), *rng.uniform(1, 2, 2)),
        lambda: tb.Sum(rng.uniform(-1, 1)),
    ]
    return [makers[k]() for k in rng.integers(0, len(makers), length)]


@pytest.mark.parametrize("seed", range(10 if THOROUGH else 1))
@pytest.mark.parametrize("length", [2, 5, 13, 32])
def test_chains_in_any_order(backend, length, seed):
    shape = (3, 32)
    a, b, out = (quarters(shape, k) for k in range(3))
    post_ops = random_chain(length, [length, seed], shape)
    expected = combined("sub", a, b, post_ops, old=out)
    tb.binary("sub", a, b, post_ops=post_ops, out=out, backend=backend)
    assert_same_bits(out, expected)


@pytest.mark.parametrize(("tag", "general"), [("ab", False), ("AB9a9b", True)])
def test_the_longest_chain_of_tensors(fast_backend, tag, general):
    a = tb.reorder(quarters((90, 90)), tag, backend="reference")
    post_ops = [tb.Binary("sub", quarters((90, 90), k)) for k in range(32)]
    how = {"post_ops": post_ops, "layout": "AB10a10b", "backend": fast_backend}
    plan = tb.plan(tb.binary, "add", a, a, **how)
    assert plan.impl.endswith(":general") == general
    assert_same_bits(plan.run(), combined("add", a, a, post_ops))


def test_nothing_is_rounded_between_steps(backend):
    x = np.arange(256, dtype="u1")
    post_ops = [tb.Binary("div", 512), tb.Binary("sub", 1), tb.Binary("mul", -512)]
    post_ops += [tb.Eltwise("linear", -1, 512)]
    assert_same_bits(tb.reorder(x, post_ops=post_ops, backend=backend), x)


@pytest.mark.parametrize("dtype", ["f32", "u4"])
@pytest.mark.parametrize("blocks", [((1, 16),), ((1, 64),), ((0, 4), (1, 6))], ids=str)
def test_padding_stays_zero(backend, dtype, blocks):
    padded = Operand((3, 5, 4), dtype, Blocked((0, 1, 2), blocks))
    (x, values), out = filled(padded), Memory(padded)
    post_ops = [tb.Eltwise("linear", 1, 3)]
    tb.binary("eq", x.tensor, 0, post_ops=post_ops, out=out.tensor, backend=backend)
    out.assert_holds(combined("eq", values, 0, post_ops, dtype))


def test_one_value_a_row_is_not_one_a_column(backend):
    """https://github.com/openxla/xla/pull/43625"""
    x, rows = np.array([[1, 2], [3, 4]], "f4"), np.array([[10], [20]], "f4")
    for tag in ("ab", "ba", "aB4b"):
        how = {"layout": tag, "backend": backend}
        fused = tb.reorder(x, post_ops=[tb.Binary("add", rows)], **how)
        for result in fused, tb.binary("add", x, rows, **how):
            assert np.asarray(result).tolist() == [[11, 12], [23, 24]]


def test_out_is_also_the_operand_of_a_post_op(backend):
    """https://github.com/uxlfoundation/oneDNN/issues/1198"""
    product, d = np.array([[7, 10], [15, 22]], "f4"), np.full((2, 2), 2, "f4")
    tb.reorder(product, post_ops=[tb.Binary("mul", d)], out=d, backend=backend)
    assert d.tolist() == [[14, 20], [30, 44]]


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1], np.s_[0]], ids=str)
def test_a_post_op_reads_a_view_of_out(backend, view):
    x, out = quarters((37, 19)).T, quarters((19, 37), 1)
    post_ops = [tb.Binary("sub", out[view])]
    expected = chained(x, post_ops)
    tb.reorder(x, post_ops=post_ops, out=out, backend=backend)
    assert_same_bits(out, expected)


@pytest.mark.parametrize(
    ("post_op", "expected"),
    [
        (RELU, [NAN, 0, 2]),
        (tb.Eltwise("clip", 0, 1), [NAN, 0, 1]),
        (tb.Binary("max", 0), [NAN, 0, 2]),
        (tb.Binary("min", 0), [NAN, -1, 0]),
        (tb.Binary("max", NAN), [NAN] * 3),
        (tb.Binary("min", NAN), [NAN] * 3),
        (tb.Binary("prelu", 0.5), [NAN, -0.5, 2]),
    ],
    ids=str,
)
def test_nan_is_not_lost(backend, post_op, expected):
    """https://github.com/uxlfoundation/oneDNN/pull/5370"""
    x = np.array([NAN, -1, 2], "f4")
    result = tb.reorder(x, post_ops=[post_op], backend=backend)
    assert_same_bits(result, np.array(expected, "f4"), any_nan=True)
