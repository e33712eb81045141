"""Whole kernels: tiles, calls, threads, checked runs, and what a slip is told."""

import math
import subprocess
import sys
import traceback
from types import ModuleType

import numba
import numpy as np
import pytest

from tilebook import simd

X = np.arange(24, dtype="f4").reshape(3, 8)


def test_every_public_name_is_on_the_reference_page(pytestconfig):
    page = (pytestconfig.rootpath / "book/api/simd.md").read_text("utf-8")
    assert [name for name in simd.__all__ if f"simd.{name}" not in page] == []


@pytest.mark.parametrize("lanes", [64, 24])
def test_a_table_of_sixteen_bytes_is_looked_up(lanes):
    @simd.kernel
    def look_up(table, x):
        simd.store(x, 0, simd.pick(simd.load(table, 0, 16), simd.load(x, 0, lanes)))

    rng = np.random.default_rng(0)
    table, x = rng.integers(0, 256, 16, np.uint8), rng.integers(0, 16, lanes, np.uint8)
    wanted = table[x]
    look_up(table, x)
    assert (x == wanted).all()


@simd.kernel
def add_row(sums, x, row):
    for m in range(len(sums)):
        sums[m] += simd.load(x, (row, 0), 8) * m


@simd.kernel
def weighted(x, y):
    for row in range(len(y)):
        sums = simd.tile(3, 8)  # zero again on each turn
        add_row(sums, x, row)
        sums[0] = 1
        simd.store(y, (row, 0), sums[0] + sums[1] + sums[2])


@pytest.mark.parametrize("how", ["kernel", "checked", "njit"])
def test_a_kernel_passes_a_tile_to_another(how):
    plain = numba.njit(weighted.py_func)
    y = np.empty_like(X)
    {"kernel": weighted, "checked": weighted.checked, "njit": plain}[how](X, y)
    assert np.array_equal(y, 1 + 3 * X)


def test_vectors_in_lists_and_tuples():
    @simd.kernel
    def pair(v):
        return v + 1, v > 3

    @simd.kernel
    def total(x):
        rows = [simd.load(x, (i, 0), 8) for i in range(len(x))]
        more, large = pair(rows[0])
        masks = [large, ~large]
        return simd.where(masks[0], more + rows[2], 0).sum()

    assert total(X) == total.checked(X) == (X[0] + 1 + X[2])[4:].sum()


def test_prange_gives_each_turn_its_own_tile(tmp_path):
    """In a process of its own, since Numba's threads would outlive the test."""
    script = """
import numba, numpy as np
from tilebook import simd
@simd.kernel(parallel=True)
def rows(x, y):
    two = simd.full(8, 2.0)
    for i in numba.prange(len(x)):
        sums, first = simd.tile(2, 8), simd.load(x, (0, 0), 8)
        for m in range(2):
            sums[m] += simd.load(x, (i, 0), 8).view("u32").view("f32") * two
        simd.store(y, (i, 0), sums[0] + sums[1] + first)
x = np.arange(800, dtype="f4").reshape(100, 8)
for run in (rows, rows.checked):
    run(x, y := np.empty_like(x))
    assert np.array_equal(y, 4 * x + x[0])
assert simd.assembly(rows, x, y).startswith("Loop 1: vectorized")
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")


@simd.kernel
def copy_eight(x, y, i, j):
    simd.store(y, (i, j), simd.load(x, (0, 0), 8))


@pytest.mark.parametrize(
    ("i", "j", "words"),
    [
        (0, 1, r"elements 1 to 8 of the last axis.*\(3, 8\).*pass count="),
        (0, -8, "elements -8 to -1"),
        (3, 0, "index 3 of axis 0"),
        (-1, 0, "index -1 of axis 0"),
    ],
)
def test_an_access_outside_an_axis_is_raised_at_the_readers_line(i, j, words):
    y = np.zeros_like(X)
    with pytest.raises(IndexError, match=words) as caught:
        copy_eight.checked(X, y, i, j)
    assert traceback.extract_tb(caught.tb)[-1].line.startswith("simd.store(y, (i, j)")
    with pytest.raises(IndexError):
        WITH_BOUNDSCHECK(X, y, i, j)
    assert not y.any()


WITH_BOUNDSCHECK = numba.njit(boundscheck=True)(copy_eight.py_func)


def test_what_a_checked_kernel_calls_is_checked_too():
    helpers, plain = ModuleType("helpers"), numba.njit(copy_eight.py_func)
    helpers.copy = copy_eight

    def by_global(x, y, _):
        copy_eight(x, y, 0, 1)

    def by_closure(x, y, _):
        plain(x, y, 0, 1)

    def by_module(x, y, _):
        helpers.copy(x, y, 0, 1)

    def by_argument(x, y, copy):
        copy(x, y, 0, 1)

    for caller in (by_global, by_closure, by_module, by_argument):
        with pytest.raises(IndexError, match="elements 1 to 8"):
            simd.kernel(caller).checked(X, np.zeros_like(X), copy_eight)


def test_print_shows_the_lanes(capsys):
    simd.kernel(lambda x: print(simd.load(x, (1, 0), 2))).checked(X)
    assert capsys.readouterr().out == "f32 [8. 9.]\n"


@pytest.mark.parametrize("x", [X[:, ::2], X[:, ::-1], X.T])
def test_a_last_axis_with_gaps_is_refused(x):
    for run in (first_two, first_two.checked):
        with pytest.raises(ValueError, match=r"gaps.*ascontiguousarray"):
            run(x)
        assert run(X[::2, 1:5]) == 3


@simd.kernel
def first_two(x):
    return simd.load(x, (0, 0), 2).sum()


def kernel_with(line):
    source = f"def slip(x, n):\n    v = simd.load(x, (0, 0), 8)\n    {line}"
    exec(source, names := {"simd": simd, "np": np, "math": math})
    return simd.kernel(names["slip"])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("if v > 0: return 1", "neither true nor false.*simd.where"),
        ("(v > 0) and (v < 1)", "neither true nor false"),
        ("v + simd.full(4, 1.0)", "8 f32 and a vector of 4 f32.*same number of lanes"),
        ("v + simd.arange(8)", "8 f32 and a vector of 8 s32.*astype"),
        ("simd.arange(8) * 0.5", "a float beside a vector of 8 s32"),
        ("simd.arange(8) / 2", r"/ does not take.*astype\('f32'\)"),
        ("simd.arange(8, 'u8') < 256", "256, which does not fit"),
        ("v * x", "an array of f32, where it takes a vector or a number"),
        ("(v > 0).sum()", r"a mask of 8 lanes.*simd.where\(mask, 1, 0\)"),
        ("v.astype('bf16') * 2", "does not take a vector of 8 bf16"),
        ("v.astype(np.float64)", "dtype is 'f64'"),
        ("simd.arange(3, 'u8').view('f32')", "a multiple of 4 lanes"),
        ("simd.exp(1.0)", "takes a vector, but got a float"),
        ("simd.where(v, v, v)", "mask is a vector of 8 f32"),
        ("simd.where(simd.arange(4) > 1, v, 0)", "a mask of 4 lanes for a vector of 8"),
        ("simd.load(x, 0, 8)", "ndim=2"),
        ("simd.load(x, (0, 0.0), 8)", "one integer for each axis"),
        ("simd.load(x, (0, 0), 8, count=1.5)", "count is a float"),
        ("simd.load(x, (0, 0), 0)", "lanes is 0. Pass 1 to 1024"),
        ("simd.load(np.zeros(8), 0, 8)", "an array of f64.*float32"),
        ("simd.store(np.zeros(8, np.uint8), 0, v)", r"Store v.astype\('u8'\)"),
        ("simd.store(x, (0, 0), v)", "read-only"),
        ("simd.tile(2, 8)[2]", "no row 2"),
        ("simd.tile(2, 4)[0] = v", "4 f32 and a vector of 8 f32"),
        ("simd.tile(10**6, 4)", "rows is 1000000"),
        ("simd.pick(v, (0, 8))", "no lane 8"),
        ("simd.dot(simd.arange(2), v.view('u8'), v.view('s8'))", "2 sums need 8 lanes"),
    ],
)
def test_a_slip_gets_the_same_short_message_compiled_and_checked(line, words):
    kernel, x = kernel_with(line), X.copy()
    x.flags.writeable = False
    errors = TypeError, ValueError, IndexError
    with pytest.raises(errors, match=words) as compiled:
        kernel(x, 8)
    with pytest.raises(errors) as checked:
        kernel.checked(x, 8)
    assert str(compiled.value) == f'{checked.value}\n  File "<string>", line 3'


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("simd.load(x, (0, 0), n)", "known when the kernel is compiled"),
        ("simd.full(2 * simd.LANES, 0)", "outside the kernel"),
        (
            "t = 0.0\n    for _ in range(n): t += v\n    return t.sum()",
            "Start a sum as",
        ),
        ("for _ in range(n): v = v.astype('u8')\n    return v.sum()", "holds both"),
        ("max(v, 0)", "simd.maximum"),
        ("np.exp(v)", "simd.exp"),
        ("math.sqrt(v)", "simd.sqrt"),
        ("v ** 2", r"v \* v"),
        ("v[0]", "simd.pick"),
        ("v.mean()", "no 'mean'. It has sum"),
        ("return v", "cannot leave compiled code"),
        ("return simd.tile(2, 8)", "a tile cannot be returned"),
    ],
)
def test_what_only_the_compiler_refuses(line, words):
    with pytest.raises(TypeError, match=words) as caught:
        kernel_with(line)(X, 8)
    assert len(str(caught.value)) < 300


def test_the_decorator_takes_only_a_plain_function():
    with pytest.raises(TypeError, match=r"in place of @numba\.njit"):
        simd.kernel(first_two)
