"""Arithmetic expands and copies nothing, compiles once, and ignores threads."""

import pytest

import tilebook as tb
from tests.arithmetic import (
    STRATEGIES,
    combined,
    quarters,
    repeated_peak_bytes,
    varying,
)
from tests.cases import Operand
from tests.support import assert_same_bits, filled
from tilebook.testing._strategies import Blocked

SHAPE = (3, 51, 61, 67)  # odd, and large enough to be shared among threads
NCHW = Blocked((0, 1, 2, 3))
BY_16, BY_6 = (Blocked((0, 1, 2, 3), ((1, size),)) for size in (16, 6))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_no_operand_is_expanded(strategy):
    tag, axes = STRATEGIES[strategy]
    a, b = tb.reorder(quarters(SHAPE), tag), quarters(varying(SHAPE, axes), 1)
    out = tb.empty(a.layout, "f32")
    assert (
        repeated_peak_bytes(lambda: tb.binary("sub", a, b, out=out))
        < out.data.nbytes // 20
    )
    assert_same_bits(out, combined("sub", a, b))


@pytest.mark.parametrize("role", range(3), ids=["a", "b", "post-op"])
def test_in_place_copies_nothing(role):
    a, b, c = operands = [quarters(SHAPE, seed) for seed in range(3)]
    post_ops = [tb.Binary("sub", c), tb.Binary("add", quarters((51, 1, 1)))]
    how = {"post_ops": post_ops, "out": operands[role]}
    expected = combined("sub", a, b, post_ops)
    assert_same_bits(tb.binary("sub", a, b, **how), expected)
    assert repeated_peak_bytes(lambda: tb.binary("sub", a, b, **how)) < a.nbytes // 20
    assert (
        repeated_peak_bytes(tb.plan(tb.binary, "sub", a, b, **how).run) < a.nbytes // 20
    )


@pytest.mark.parametrize(
    ("dtype", "src", "dst"),
    [
        ("f32", NCHW, NCHW),
        ("f32", NCHW, BY_16),
        ("f32", BY_6, BY_16),
        ("s4", NCHW, NCHW),
    ],
)
def test_any_number_of_threads(request, dtype, src, dst):
    before = tb.get_num_threads()
    request.addfinalizer(lambda: tb.set_num_threads(before))
    (a, x), b = filled(Operand(SHAPE, dtype, src)), quarters((51, 1, 1))
    out, old = filled(Operand(SHAPE, dtype, dst), 1)
    start, post_ops = out.raw.copy(), [tb.Sum(0.5)]
    expected = combined("sub", x, b, post_ops, dtype, old)
    for threads in (1, 2, 5):
        out.raw[:] = start
        tb.set_num_threads(threads)
        tb.binary("sub", a.tensor, b, post_ops=post_ops, out=out.tensor)
        out.assert_holds(expected, any_nan=True)


def test_new_operands_and_parameters_compile_nothing(fast_backend, monkeypatch):
    def check(seed, rows):
        a, b, out = (quarters((rows, 64), seed + k) for k in range(3))
        post_ops = [
            tb.Eltwise("linear", seed, -seed),
            tb.Binary("mul", quarters(64, seed)),
            tb.Binary("sub", seed / 3),
            tb.Sum(seed, zero_point=seed, stored=True),
        ]
        expected = combined("add", a, b, post_ops, old=out)
        tb.binary("add", a, b, post_ops=post_ops, out=out, backend=fast_backend)
        assert_same_bits(out, expected)

    check(2, rows=32)
    compiler = {"numba": "numba.cfunc", "opencl": "pyopencl.Program"}[fast_backend]
    monkeypatch.setattr(compiler, lambda *a, **k: pytest.fail("it compiled"))
    for seed in (0, 1, 7):
        check(seed, rows=32)
    check(3, rows=96)
