"""Threads change no result, and no call makes a temporary of its tensor's size."""

import os
import subprocess
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilebook as tb
import tilebook_reference as ref
from tests.cases import Operand
from tests.support import Memory, assert_same_bits, dtype_of, filled, random_values
from tilebook.testing._strategies import Blocked, Strided

SHAPE = (3, 51, 61, 67)  # odd, and large enough to be shared among threads
NCHW, NHWC = Blocked((0, 1, 2, 3)), Blocked((0, 2, 3, 1))
BY_16, BY_6 = (Blocked((0, 1, 2, 3), ((1, size),)) for size in (16, 6))
GAPS = Strided((52 * 61 * 67, -61 * 67, 67, 1), skip=1)
LARGE = [
    ("f32", NCHW, "f32", NCHW),
    ("f32", NCHW, "f32", NHWC),
    ("f32", NHWC, "f32", BY_16),
    ("f32", BY_16, "f32", BY_16),
    ("f32", BY_16, "f32", BY_6),
    ("u8", BY_16, "f32", GAPS),
    ("s4", NHWC, "s4", GAPS),
]


@pytest.fixture
def restore_threads():
    before = tb.get_num_threads()
    yield
    tb.set_num_threads(before)


def calls(x, values, y):
    """Each primitive from `x` into `y`, with its right result."""
    values = ref.convert(values, y.dtype)
    yield lambda: tb.reorder(x, out=y), values
    yield lambda: tb.concat([x[:1], x[1:]], out=y), values
    if x.dtype == y.dtype:
        yield lambda: tb.shuffle(x, groups=3, out=y), ref.shuffle(values, 3)


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize(("src", "src_format", "dst", "dst_format"), LARGE)
def test_large_tensors_on_any_number_of_threads(src, src_format, dst, dst_format):
    x, values = filled(Operand(SHAPE, src, src_format))
    y = Memory(Operand(SHAPE, dst, dst_format))
    blank = y.raw.copy()
    for call, expected in calls(x.tensor, values, y.tensor):
        for threads in (1, 2, 5):
            y.raw[:] = blank
            tb.set_num_threads(threads)
            call()
            y.assert_holds(expected)


@pytest.mark.parametrize(("src", "src_format", "dst", "dst_format"), LARGE)
def test_no_temporary_of_the_tensors_size(src, src_format, dst, dst_format):
    x, values = filled(Operand(SHAPE, src, src_format))
    y = Memory(Operand(SHAPE, dst, dst_format))
    for call, _ in calls(x.tensor, values, y.tensor):
        call()  # compiling takes memory too
        tracemalloc.start()
        try:
            call()
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert peak < min(x.raw.nbytes, y.raw.nbytes) // 10


def test_caches_hold_no_buffer(backend):
    x, y = np.ones((5, 7), np.float32), np.ones((7, 5), np.float32)
    tb.reorder(x.T, out=y, backend=backend)
    alive = weakref.ref(x), weakref.ref(y)
    del x, y
    assert [array() for array in alive] == [None, None]


def test_calls_from_several_python_threads(backend):
    def work(seed):
        x = random_values((2, 6, 50, 40 + 400 * (seed % 2)), "f32", seed)
        t = tb.reorder(x, "nChw4c", backend=backend)
        t = tb.shuffle(tb.concat([t, x], 1, backend=backend), groups=3, backend=backend)
        t = tb.reorder(t, "nhwc", dtype="s8", backend=backend)
        return t, ref.convert(ref.shuffle(ref.concat([x, x], 1), 3), dtype_of("s8"))

    with ThreadPoolExecutor(4) as pool:
        for result, expected in pool.map(work, range(24)):
            assert_same_bits(result, expected)


@pytest.mark.usefixtures("restore_threads")
def test_the_thread_count():
    tb.set_num_threads(1)
    for bad, error in [(0, ValueError), (-1, ValueError), (1.5, TypeError)]:
        with pytest.raises(error):
            tb.set_num_threads(bad)
    assert tb.get_num_threads() == 1


def test_the_thread_count_from_the_environment():
    code = "import tilebook; print(tilebook.get_num_threads())"
    environment = {**os.environ, "TILEBOOK_NUM_THREADS": "1"}
    assert (
        int(subprocess.check_output([sys.executable, "-c", code], env=environment)) == 1
    )
