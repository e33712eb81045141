"""Ctrl-C: a real SIGINT, and after it the next call is right."""

import os
import random
import signal
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest

import tilebook as tb
from tests.process.work import LARGE, calls, check, in_child, whole_numbers
from tests.support import THOROUGH
from tilebook import dispatch

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends signals")

LOST_AFTER = 120  # seconds: a press waits for the compiler at most


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


@contextmanager
def interrupted():
    # A shell starts its background jobs with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        yield
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def on_entering(place):
    """Press Ctrl-C as a function starts, named by the end of its path and its name."""

    def watch(frame, event, argument):
        code = frame.f_code
        if event == "call" and f"{code.co_filename}:{code.co_name}".endswith(place):
            sys.settrace(None)
            ctrl_c()

    sys.settrace(watch)


# In the order in which a first call reaches them.
PLACES = {
    "numba": [
        "numba/core/typing/context.py:<module>",
        "numba/pool.py:<module>",
        "lowering/nest/loops.py:simplify",
        "executionengine.py:_raw_object_cache_getbuffer",  # called back from C
        "threading.py:start",
    ],
    "opencl": [
        "pyopencl/_monkeypatch.py:<module>",
        "opencl/program.py:<module>",
        "pyopencl/invoker.py:<module>",
        "opencl/launch.py:enqueue",
    ],
}


def interrupt_first_calls(backend):
    for place in PLACES[backend]:
        with interrupted():
            on_entering(place)
            calls(*LARGE)["reorder"](backend)
    check(backend, only=["reorder"])


def is_dropped_by_python(unraisable):
    """Python ignores a Ctrl-C that meets a finalizer, and Numba's objects have many."""
    if unraisable.exc_type is not KeyboardInterrupt:
        return False
    code = unraisable.exc_traceback.tb_frame.f_code
    ours = code.co_filename.startswith(os.path.dirname(tb.__file__))
    return not ours and (code.co_name == "__del__" or "weakref" in code.co_filename)


def work_until_interrupted(work, delay):
    """As a user would, press again if Python drops the first press."""
    dropped, hook = [], sys.unraisablehook
    sys.unraisablehook = lambda x: (
        dropped.append(1) if is_dropped_by_python(x) else hook(x)
    )
    timer, give_up = threading.Timer(delay, ctrl_c), time.monotonic() + LOST_AFTER
    try:
        with interrupted():
            timer.start()
            while time.monotonic() < give_up:
                work()
                if dropped:
                    dropped.clear()
                    ctrl_c()
    finally:
        timer.join()
        sys.unraisablehook = hook


def interrupt_a_finalizer():
    class Slow:
        def __del__(self):
            time.sleep(LOST_AFTER)

    last_references = [Slow()]
    work_until_interrupted(last_references.clear, 0.2)


def interrupt_at_random(backend, presses, longest):
    rng, each = random.Random(0), list(calls(*LARGE).values())
    for press in range(presses):
        if press % 2:
            dispatch.forget()
        work_until_interrupted(
            lambda: rng.choice(each)(backend), rng.uniform(0, longest)
        )
    check(backend)


@pytest.mark.skipif(not THOROUGH, reason="compiles every kernel")
def test_at_many_moments_of_compiling(fast_backend, tmp_path):
    cold = {"NUMBA_CACHE_DIR": tmp_path, "POCL_CACHE_DIR": tmp_path}
    in_child(interrupt_at_random, fast_backend, 60, 0.2, **cold)


def interrupt_a_long_kernel():
    """Broadcast inputs make the job long at no cost in memory."""
    _, n, k = LARGE
    a = np.broadcast_to(np.ones((2048, 8 * k), "f4"), (256, 2048, 8 * k))
    b = tb.pack_weights(np.ones((8 * k, n), "f4"))
    for threads in (1, 3):
        tb.set_num_threads(threads)
        out = np.zeros((*a.shape[:2], n), "f4")  # its pages take memory when written
        plan = tb.plan(tb.matmul, a, b, out=out)

        def press_once_it_writes(out=out):
            while not out[0, 0, 0]:
                time.sleep(0.001)
            ctrl_c()

        with interrupted():
            threading.Thread(target=press_once_it_writes).start()
            plan.run()
        written = np.count_nonzero(out[:, ::64, ::32])
        assert not out[-1].any()
        time.sleep(0.05)
        assert np.count_nonzero(out[:, ::64, ::32]) == written  # no worker goes on
        check("numba", only=["matmul"])


def interrupt_a_wait_for_the_device():
    import pyopencl as cl

    from tilebook.backends.opencl.device import queue

    a = whole_numbers(1152, 1024)
    x, y = tb.asarray(a).to("opencl"), tb.asarray(a.T.copy()).to("opencl")
    plan, gate = tb.plan(tb.matmul, x, y), cl.UserEvent(queue().context)
    cl.enqueue_barrier(queue(), [gate])  # as a kernel that takes for ever
    try:
        with interrupted():
            threading.Timer(0.2, ctrl_c).start()
            np.asarray(plan.run())
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert np.array_equal(plan.out, a @ a.T)


def interrupt_everything(backend):
    """All in one interpreter, since starting one takes most of the time."""
    if backend == "reference":
        interrupt_a_finalizer()
    else:
        interrupt_first_calls(backend)
    interrupt_at_random(backend, 1000 if THOROUGH else 30, 0.02)
    if backend == "numba":
        interrupt_a_long_kernel()
    if backend == "opencl":
        interrupt_a_wait_for_the_device()


def test_in_imports_compilers_plans_and_kernels(backend):
    in_child(interrupt_everything, backend)


@pytest.mark.parametrize("threads", [1, 3])
def test_rounds_cover_the_whole_job(monkeypatch, threads):
    from tilebook.backends.numba import pool
    from tilebook.backends.numba.nest import general
    from tilebook.backends.numba.product import driver

    monkeypatch.setattr(pool, "ROUND_PARTS", 3)
    monkeypatch.setattr(general, "ROUND_PARTS", 3)
    monkeypatch.setattr(driver, "ROUND_WORK", 1)
    before, x = tb.get_num_threads(), whole_numbers(51, 96, 67)
    tb.set_num_threads(threads)
    dispatch.forget()
    try:
        check("numba")
        assert np.array_equal(tb.matmul(x, x[0].T), x @ x[0].T)
        halves = tb.reorder(x, dtype="s4", backend="reference")
        joined = tb.concat([halves, halves], 2)  # on one thread: they share bytes
        assert np.array_equal(np.asarray(joined, "f4"), np.concatenate([x, x], 2))
    finally:
        tb.set_num_threads(before)
        dispatch.forget()
