"""`simd.assembly` tells the truth about loops whose fate is known."""

import numba
import numpy as np
import pytest

from tilebook import simd
from tilebook.simd._instructions import census
from tilebook.simd._loops import inner_loops

X = np.ones((64, 256), "f4")


def verdict(*call):
    return simd.assembly(*call).splitlines()[0]


def total(x):
    result = np.float32(0)
    for j in range(len(x)):
        result += x[j]
    return result


def test_a_float_sum_is_vectorized_only_if_it_may_be_reordered():
    assert ": vectorized" not in verdict(numba.njit(total), X[0])
    assert ": vectorized" in verdict(numba.njit(total, fastmath=True), X[0])


def test_a_function_from_the_disk_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    numba.njit(total, cache=True)(X[0])
    loaded = numba.njit(total, cache=True)
    loaded(X[0])
    assert loaded.stats.cache_hits
    assert "on single floats" in verdict(loaded, X[0])


def test_a_cfunc():
    @numba.cfunc("void(CPointer(float32), intp)")
    def double(pointer, length):
        for j in range(length):
            pointer[j] *= np.float32(3)

    assert ": vectorized" in verdict(double)


def test_f64_and_calls_are_named():
    @numba.njit
    def slow(x, factor=0.1):
        for j in range(len(x)):
            x[j] = np.sin(x[j]) * factor

    words = verdict(slow, X[0])
    assert "in f64" in words
    assert "calling a function" in words
    assert ": vectorized" not in words


def test_a_tail_is_left_out_of_the_loop():
    @simd.kernel
    def add_one(x):
        for j in range(0, len(x), simd.LANES):
            v = simd.load(x, j, simd.LANES, count=len(x) - j)
            simd.store(x, j, v + 1, count=len(x) - j)

    text = simd.assembly(add_one, X[0])
    assert f"Loop 1: vectorized, {32 * simd.LANES} bits wide" in text
    assert "mask" not in text
    assert "%k" not in text
    assert repr(text) == text


@pytest.mark.parametrize(("rows", "spills"), [(4, False), (40, True)])
def test_a_tile_stays_in_registers_while_there_are_enough(rows, spills):
    width = 2 * simd.LANES

    @simd.kernel
    def products(a, b):
        sums = simd.tile(rows, width)
        for k in range(len(b)):
            row = simd.load(b, (k, 0), width)
            for m in range(rows):
                sums[m] = simd.fma(a[m, k], row, sums[m])
        for m in range(rows):
            simd.store(a, (m, 0), sums[m])

    words = verdict(products, X, X)
    assert f" {2 * rows} multiplying" in words
    assert ("Spills: " in words) == spills


def test_a_vector_of_three_registers_stays_in_them():
    width = 3 * simd.LANES

    @simd.kernel
    def powers(x, turns):
        result = v = simd.load(x, 0, width, count=len(x))
        for _ in range(turns):
            result = simd.fma(result, v, v)
        simd.store(x, 0, result)

    loop = census(simd.assembly(powers, X[0], 1).split("\n\n")[1].split("\n    "))
    assert (loop.vector, loop.spills) == (loop.multiplies, 0)
    assert loop.multiplies % 3 == 0 < loop.multiplies


def test_assembly_of_arm():
    text = """
_kernel:
.LBB0_1:
    mov x9, x0
.LBB0_2:
    ldr q1, [x9], #16
    ldr q2, [sp, #32]
    fmla v0.4s, v1.4s, v2.4s
    subs x8, x8, #1
    b.ne .LBB0_2
    cbnz x7, .LBB0_1
.LBB0_3:
    ldr s1, [x9], #4
    fadd s0, s0, s1
    cbnz x6, .LBB0_3
    ret
"""
    vector, scalar = map(census, inner_loops(text))
    assert (vector.instructions, vector.bits, vector.multiplies) == (5, 128, 1)
    assert (vector.spills, vector.scalar) == (1, 0)
    assert (scalar.vector, scalar.scalar, scalar.spills) == (0, 1, 0)


def test_bad_arguments():
    with pytest.raises(TypeError, match="takes a Numba function"):
        simd.assembly(total, X[0])
    with pytest.raises(TypeError, match="got 0 arguments for total"):
        simd.assembly(numba.njit(total))
    assert "No loop" in simd.assembly(numba.njit(lambda x: x + 1), 1)
