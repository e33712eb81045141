"""Ever new shapes leave memory flat."""

import gc
import mmap
import random
import sys
import weakref
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import tilebook as tb
from tests.process.work import SMALL, calls, in_child, whole_numbers
from tests.support import THOROUGH
from tilebook import dispatch

NAMES = list(calls(*SMALL))
STATM = Path("/proc/self/statm")
NOISE = 4 << 20
KERNEL_BYTES = 1 << 20  # Numba never frees code

on_linux = pytest.mark.skipif(not STATM.exists(), reason="reads the resident size")


def resident_and_kernels():
    jit = sys.modules.get("tilebook.backends.numba.jit")
    pages = int(STATM.read_text().split()[1])
    return np.array([pages * mmap.PAGESIZE, len(jit._ALIVE) if jit else 0])


def stay_flat(backend, names, rows, depths, filling):
    """The first `filling` shapes fill the caches."""
    shapes = list(product(rows, depths))
    random.Random(0).shuffle(shapes)
    for number, (m, k) in enumerate(shapes):
        if number == filling:
            before = resident_and_kernels()
        each = calls(m, 64, k)
        for name in names:
            np.asarray(each[name](backend))
    grown, kernels = resident_and_kernels() - before
    print(backend, *names, f"grew by {grown >> 10} KiB, with {kernels} new kernels")
    assert grown < NOISE + kernels * KERNEL_BYTES


@on_linux
def test_more_shapes_than_the_caches_hold():
    sizes = range(48, 288, 12), range(32, 192, 8)
    in_child(stay_flat, "numba", NAMES, *sizes, 280, TILEBOOK_NUM_THREADS=1)


@on_linux
@pytest.mark.skipif(not THOROUGH, reason="takes a quarter of an hour")
@pytest.mark.parametrize("name", NAMES)
def test_ten_thousand_shapes(backend, name):
    in_child(stay_flat, backend, [name], range(32, 132), range(32, 132), 5000)


def test_large_tables_push_plans_out(fast_backend, monkeypatch):
    dispatch.forget()
    monkeypatch.setattr(dispatch, "OPERAND_BYTES", 0)
    monkeypatch.setattr(dispatch, "CACHED_BYTES", 0)
    m, n, k = SMALL
    w = whole_numbers(k, n).T.copy().T
    first = tb.plan(tb.matmul, whole_numbers(m, k), w, backend=fast_backend)
    for more in range(1, 200):  # the tensors grow more slowly than the tables add up
        held = dispatch._choose.cache_info().currsize
        tb.plan(tb.matmul, whole_numbers(m + more, k), w, backend=fast_backend)
        if dispatch._choose.cache_info().currsize <= held:
            break
    else:
        pytest.fail("the tables outgrew the largest problem, and were all kept")
    assert np.array_equal(first.run(), whole_numbers(m, k) @ w)  # it has its own


def test_no_cache_holds_a_tensor(backend, monkeypatch):
    made = []

    def watched(*shape, seed):
        made.append(weakref.ref(array := whole_numbers(*shape, seed=seed)))
        return array

    monkeypatch.setitem(calls.__globals__, "whole_numbers", watched)
    results = [weakref.ref(call(backend)) for call in calls(*SMALL).values()]
    gc.collect()
    assert made
    assert not [each for each in made + results if each() is not None]
