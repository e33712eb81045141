"""Child processes, forked at the worst moments or spawned."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from functools import partial

import numpy as np
import pytest

import tilebook as tb
from tests.process.work import LARGE, PATIENCE, calls, check, in_child, whole_numbers
from tests.support import THOROUGH
from tilebook import dispatch
from tilebook.core import layout

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
FEW = ["reorder", "quantize", "matmul"]


def forked(work):
    """The child exits as a program does, with its exit handlers and destructors."""
    warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
    if not (child := os.fork()):
        signal.alarm(PATIENCE - 30)
        work()
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0


def fork_beside_a_busy_thread(forks):
    """It imports Numba, loads or compiles kernels, and then plans and runs for ever."""
    done = threading.Event()

    def busy():
        while not done.is_set():
            dispatch.forget()
            for call in calls(*LARGE).values():
                call("numba")

    sys.setswitchinterval(1e-5)
    thread = threading.Thread(target=busy, daemon=True)
    thread.start()
    for _ in range(forks):
        time.sleep(0.05)
        forked(lambda: check("numba", only=FEW) and os._exit(0))
    done.set()
    thread.join()
    forked(partial(check, "numba"))


def test_fork_while_another_thread_imports_compiles_and_runs(tmp_path):
    cold = {"NUMBA_CACHE_DIR": tmp_path} if THOROUGH else {}
    in_child(fork_beside_a_busy_thread, 60 if THOROUGH else 3, **cold)


def fork_inside_a_cached_property():
    inside, span = threading.Event(), layout.Layout.span
    compute = span.func
    span.func = lambda self: inside.set() or time.sleep(PATIENCE)
    threading.Thread(target=lambda: tb.Layout((3, 5)).span, daemon=True).start()
    inside.wait()
    span.func = compute
    forked(lambda: tb.Layout((7, 5)).span)


def test_fork_while_another_thread_describes_a_tensor():
    in_child(fork_inside_a_cached_property)


def fork_around_opencl():
    forked(partial(check, "opencl", only=["reorder"]))
    a = whole_numbers(*LARGE[:2])
    x = [tb.asarray(a).to("opencl")]
    plan = tb.plan(tb.reorder, x[0], "ba")

    def refused():
        uses = plan.run, partial(np.asarray, x[0]), partial(tb.quantize, x[0], "s8")
        for use in (*uses, partial(check, "opencl")):
            with pytest.raises(RuntimeError, match=r"forked.*'spawn'"):
                use()
        assert tb.available_backends() == ("reference", "numba")
        x.clear()

    for _ in range(200):  # the queue is busy at the fork
        plan.run()
    forked(refused)
    assert np.array_equal(plan.run(), a)


@pytest.mark.usefixtures("opencl")
def test_opencl_works_in_a_child_or_names_the_way_out():
    in_child(fork_around_opencl)


def product(backend, x, w):
    return tb.matmul(x, w, backend=backend)


def spawn_after_use(backend):
    m, n, k = LARGE
    x, w = whole_numbers(m, k), whole_numbers(k, n)
    packed = tb.pack_weights(w, backend=backend)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert np.array_equal(pool.apply(product, (backend, x, packed)), x @ w)
        assert pool.apply(check, (backend, LARGE, 0, None if THOROUGH else FEW))


def test_spawn(fast_backend):
    if fast_backend == "numba" and not THOROUGH:
        pytest.skip("any new interpreter is as good as a spawned one")
    in_child(spawn_after_use, fast_backend)
