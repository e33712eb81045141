"""Binary on every back end, in guarded memory, against the reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilebook as tb
from tests.arithmetic import (
    OPERATIONS,
    STRATEGIES,
    combined,
    few,
    quarters,
    varying,
)
from tests.cases import Operand, binaries, broadcast_from
from tests.support import TYPES, Memory, assert_same_bits, filled, poisoned
from tilebook.testing._strategies import Blocked, readable, shapes, writable

SIZES = [0, 1e-45, 2.0**-126, 0.1, 1, 1 + 2.0**-23, 3, 2.0**24, 3.4e38, np.inf, np.nan]
EDGES = np.array([*SIZES, *(-float(size) for size in SIZES)], "f4")
SHAPE = (2, 19, 3, 18)


@pytest.mark.parametrize("op", OPERATIONS)
def test_every_pair_of_edge_values(backend, op):
    a, b = (x.ravel() for x in np.meshgrid(EDGES, EDGES))
    result = tb.binary(op, a, b, backend=backend)
    assert_same_bits(result, combined(op, a, b), any_nan=True)


@pytest.mark.parametrize("op", ["sub", "div", "max", "lt"])
def test_a_number_on_either_side(backend, op):
    for number in (*EDGES.tolist(), 0.1, 1e300, 7, 2**24 + 1, True):
        for a, b in (EDGES, number), (number, EDGES):
            result = tb.binary(op, a, b, backend=backend)
            assert_same_bits(result, combined(op, a, b), any_nan=True)


def test_two_numbers(backend):
    assert_same_bits(tb.binary("sub", 1, 2.5, backend=backend), np.float32(-1.5))


@pytest.mark.parametrize(
    ("op", "types"),
    [
        ("sub", ("f32", "f32", "f32")),
        ("div", ("u8", "bf16", "s8")),
        ("sub", ("s4", "f4_e2m1", "u4")),
    ],
    ids=str,
)
@few
@given(data=st.data())
def test_any_broadcast_and_layout(backend, op, types, data):
    case = data.draw(binaries(*types))
    (a, x), (b, y), out = filled(case.a), filled(case.b, 1), Memory(case.dst)
    tb.binary(op, a.tensor, b.tensor, out=out.tensor, backend=backend)
    out.assert_holds(combined(op, x, y, dtype=types[2]), any_nan=True)
    a.assert_untouched()
    b.assert_untouched()


@pytest.mark.parametrize(
    "types",
    [
        ("f16", "f8_e4m3", "f8_e5m2"),
        ("f8_e5m2", "s32", "f16"),
        ("s32", "u4", "bf16"),
        ("s8", "f16", "s32"),
        ("u4", "s8", "f8_e4m3"),
        ("bf16", "u8", "f4_e2m1"),
    ],
    ids=str,
)
def test_the_other_types(backend, types):
    first, second, dst = (Operand((4, 64), t, Blocked((0, 1))) for t in types)
    (a, x), (b, y), out = filled(first), filled(second, 1), Memory(dst)
    tb.binary("mul", a.tensor, b.tensor, out=out.tensor, backend=backend)
    out.assert_holds(combined("mul", x, y, dtype=types[2]), any_nan=True)


@pytest.mark.parametrize(
    ("a", "b"),
    [((), ()), ((), (3,)), ((0,), ()), ((2, 0, 3), (1, 3)), ((4, 1), (0,))],
    ids=str,
)
def test_empty_and_without_axes(backend, a, b):
    x, y = quarters(a), quarters(b, 1)
    assert_same_bits(tb.binary("sub", x, y, backend=backend), combined("sub", x, y))


@pytest.mark.parametrize("dtype", ["f32", "s4"])
def test_the_general_implementation(fast_backend, dtype):
    # Blocks that do not divide each other cut two axes into too many pieces for nests.
    by_9, by_10 = (Blocked((0, 1, 2), ((1, n), (2, n))) for n in (9, 10))
    a, x = filled(Operand((2, 89, 91), dtype, by_9))
    b, y = filled(Operand((1, 89, 1), dtype, by_10), 1)
    out, old = filled(Operand((2, 89, 91), dtype, by_10), 2)
    post_ops = [tb.Sum(0.5), tb.Eltwise("linear", 2, 1), tb.Binary("max", quarters(91))]
    how = {"post_ops": post_ops, "out": out.tensor, "backend": fast_backend}
    plan = tb.plan(tb.binary, "sub", a.tensor, b.tensor, **how)
    assert plan.impl == f"{fast_backend}:general"
    assert [name for name, _ in plan.declined] == [f"{fast_backend}:per_oc"]
    plan.run()
    out.assert_holds(combined("sub", x, y, post_ops, dtype, old), any_nan=True)


@pytest.mark.parametrize("dtype", ["f32", "s4"])
@few
@given(data=st.data())
def test_in_place(backend, dtype, data):
    shape = data.draw(shapes(room=1500))
    other = data.draw(broadcast_from(shape))
    out, x = filled(Operand(shape, dtype, data.draw(writable(shape))))
    b, y = filled(Operand(other, dtype, data.draw(readable(other))), 1)
    step = data.draw(st.sampled_from((1, -1)))
    tb.binary("sub", *(out.tensor, b.tensor)[::step], out=out.tensor, backend=backend)
    out.assert_holds(combined("sub", *(x, y)[::step], dtype=dtype), any_nan=True)


@pytest.mark.parametrize("length", [1, 7, 16, 17, 67, 1031])
def test_in_place_visits_a_tail_once(backend, length):
    x = quarters(length)
    y = x.copy()
    tb.binary("add", y, y, out=y, backend=backend)
    assert_same_bits(y, 2 * x)
    tb.plan(tb.binary, "add", y, y, out=y, backend=backend).run()
    assert_same_bits(y, 4 * x)


OVERLAPS = {
    "shifted up": lambda m: (m[:-1], m[:-1], m[1:]),
    "shifted down": lambda m: (m[1:], m[:-1], m[:-1]),
    "reversed": lambda m: (m, m[::-1], m),
    "transposed": lambda m: (m.T, m, m),
    "its own row": lambda m: (m, m[0], m),
    "its own element": lambda m: (m[:1, :1], m, m),
}


@pytest.mark.parametrize("planned", [False, True])
@pytest.mark.parametrize("views", OVERLAPS.values(), ids=OVERLAPS)
def test_overlap_is_as_if_the_inputs_were_copied(backend, views, planned):
    memory = quarters((32, 32))
    expected, (a, b, out) = memory.copy(), views(memory)
    views(expected)[2][...] = a - b
    if planned:
        tb.plan(tb.binary, "sub", a, b, out=out, backend=backend).run()
    else:
        tb.binary("sub", a, b, out=out, backend=backend)
    assert_same_bits(memory, expected)


def test_integer_results_round_and_saturate_unlike_numpys(backend):
    a, b = np.array([[7, 5, -7, 100, -100], [2, 2, 2, 100, 100]], "i1")

    def ours(op):
        return np.asarray(tb.binary(op, a, b, backend=backend)).tolist()

    assert (ours("div"), (a // b).tolist()) == ([4, 2, -4, 1, -1], [3, 2, -4, 1, -1])
    assert (ours("add")[3], (a + b)[3]) == (127, -56)
    assert (ours("sub")[4], (a - b)[4]) == (-128, 56)
    a, b = np.array([[1, -1, 0, 0, 0], [0] * 5], "i1")
    assert ours("div") == [127, -128, 0, 0, 0]
    wide = tb.binary("add", np.array([2**24 + 1, 2**31 - 1], "i4"), 0, backend=backend)
    assert np.asarray(wide).tolist() == [2**24, 2**31 - 1]


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [
        ("u8", "u8", "u8"),
        ("s4", "s4", "s4"),
        ("u8", "s8", "f32"),
        ("f16", "bf16", "f32"),
        ("u8", 0.5, "u8"),
        (1, "bf16", "bf16"),
    ],
)
def test_the_default_type(a, b, result):
    a, b = (np.ones(4, TYPES[x]) if x in TYPES else x for x in (a, b))
    how = {"post_ops": [tb.Binary("add", np.ones(4, "i4"))], "backend": "reference"}
    assert tb.binary("ge", a, b, **how).dtype == TYPES[result]
    assert tb.binary("ge", a, b, dtype="s32", **how).dtype == np.int32


def test_the_default_layout_is_that_of_the_first_full_operand():
    def tag(a, b, **how):
        return tb.binary("add", a, b, backend="reference", **how).layout.tag

    last, by_8 = (poisoned(SHAPE, tag) for tag in ("nhwc", "nChw8c"))
    channels = poisoned(varying(SHAPE, "c"), "nChw4c")
    assert tag(last, by_8) == tag(last, by_8, layout="any") == "acdb"
    assert tag(by_8, last) == tag(channels, by_8) == tag(2, by_8) == "aBcd8b"
    assert tag(channels, poisoned(varying(SHAPE, "nhw"), "nhwc")) == "abcd"
    assert tag(last, by_8, layout="nChw4c") == "aBcd4b"
    assert tag(quarters((6, 8)).T[::-2], 1) == "ba"


def plan_for(strategy, backend):
    tag, axes = STRATEGIES[strategy]
    a = tb.reorder(quarters(SHAPE), tag, backend="reference")
    b = quarters(varying(SHAPE, axes), 1)
    return tb.plan(tb.binary, "sub", a, b, backend=backend), combined("sub", a, b)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_plan_names_the_strategy(fast_backend, strategy):
    plan, expected = plan_for(strategy, fast_backend)
    assert (plan.impl, plan.declined) == (f"{fast_backend}:{strategy}", ())
    assert_same_bits(plan.run(), expected)


def test_the_strategy_selects_the_inner_loop():
    loop = {name: plan_for(name, "numba")[0].inner_loop for name in STRATEGIES}
    # What matters is whether the operand moves along the innermost axis.
    moving = {loop[name] for name in ("no_broadcast", "per_w", "per_oc", "batch")}
    still = {loop[name] for name in ("scalar", "per_oc_spatial", "per_mb", "spatial")}
    assert all(loop.values())
    assert not moving & still


def test_a_plan_runs_on_other_operands(backend):
    a, b, c, d = (quarters(s, i) for i, s in enumerate([(3, 32), (32,)] * 2))
    post_ops = [tb.Binary("mul", quarters((3, 1)))]
    plan = tb.plan(tb.binary, "sub", a, b, post_ops=post_ops, backend=backend)
    assert plan.run(c, d) is plan.out
    assert_same_bits(plan.out, combined("sub", c, d, post_ops))
    b += 1
    post_ops[0].rhs[:] = 3
    assert_same_bits(plan.run(), combined("sub", a, b, post_ops))
    expected = combined("sub", plan.out, d, post_ops)
    assert_same_bits(plan.run(plan.out, d), expected)
    with pytest.raises(TypeError, match="a and b"):
        plan.run(c)
    with pytest.raises(ValueError, match="input 1"):
        plan.run(c, c)


def test_a_plan_runs_on_another_number(backend):
    plan = tb.plan(tb.binary, "sub", 1, EDGES, backend=backend)
    assert_same_bits(plan.run(5, EDGES), combined("sub", 5, EDGES), any_nan=True)
    assert_same_bits(plan.run(), combined("sub", 1, EDGES), any_nan=True)


def test_device_tensors_stay_on_the_device(opencl):
    x, y, z = quarters(SHAPE), quarters((19, 1, 1), 1), quarters(18, 2)
    a, b, c = (tb.asarray(v).to(opencl) for v in (x, y, z))
    out = tb.binary("sub", a, b, layout="nChw8c")
    assert out.device == opencl
    tb.binary("sub", 2, out, post_ops=[tb.Binary("mul", c), tb.Sum(3)], out=out)
    assert_same_bits(out.to("cpu"), (2 - (x - y)) * z + 3 * (x - y))
    with pytest.raises(ValueError, match="one device"):
        tb.binary("sub", a, y)
    with pytest.raises(ValueError, match="one device"):
        tb.reorder(a, post_ops=[tb.Binary("mul", z)])
