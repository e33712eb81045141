"""Eight Python threads at once."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import numpy as np
import pytest

import tilebook as tb
from tests.process.work import LARGE, answers, check, in_child, whole_numbers
from tests.support import THOROUGH
from tilebook import dispatch

THREADS = 8


def together(work):
    """`work(number)` in each thread, with as many switches between them as can be."""
    interval, threads = sys.getswitchinterval(), tb.get_num_threads()
    gate = threading.Barrier(THREADS)

    def one(number):
        gate.wait()
        return work(number)

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(one, range(THREADS)))
    finally:
        sys.setswitchinterval(interval)
        tb.set_num_threads(threads)


def test_every_primitive_while_plans_and_thread_counts_change(backend):
    size = (96, 128, 64) if backend == "reference" else LARGE

    def work(seed):
        found = []
        for turn in range(20 if THOROUGH else 2):
            tb.set_num_threads(1 + (seed + turn) % 2)
            if seed == turn:
                dispatch.forget()
            found.append(answers(backend, size, seed))
        return found

    for seed, found in enumerate(together(work)):
        right = answers("reference", size, seed)
        assert all(each == right for each in found)


def test_shared_weights_and_an_out_for_each(fast_backend):
    m, n, k = LARGE
    device, w = dispatch.load(fast_backend).DEVICE, whole_numbers(k, n)
    packed = tb.pack_weights(tb.asarray(w).to(device))

    def work(seed):
        xs = [whole_numbers(m, k, seed=2 * seed + j) for j in range(2)]
        inputs = [tb.asarray(x).to(device) for x in xs]
        own, right = tb.plan(tb.matmul, inputs[0], packed), [x @ w for x in xs]
        for j in (0, 0, 1, 1) * 3:  # `out` remembers every other call
            assert np.array_equal(tb.matmul(inputs[j], packed, out=own.out), right[j])
        assert np.array_equal(own.run(), right[0])

    together(work)


def test_one_plan_in_many_threads_writes_only_its_inputs_values(fast_backend):
    x = whole_numbers(*LARGE[:2])
    plan = tb.plan(tb.reorder, x, "ba", backend=fast_backend)
    together(lambda k: [plan.run(*[x.copy()] * (k % 2)) for _ in range(10)])
    assert np.array_equal(plan.out, x)


def first_calls(backend, only):
    assert all(together(partial(check, backend, LARGE, only=only)))


def test_first_calls_at_once(fast_backend, tmp_path):
    cold = {"NUMBA_CACHE_DIR": tmp_path, "POCL_CACHE_DIR": tmp_path} if THOROUGH else {}
    only = None if THOROUGH else ["reorder", "quantize", "matmul"]
    in_child(first_calls, fast_backend, only, **cold)


def leave_daemons_at_work():
    x = tb.asarray(whole_numbers(1024, 1024))
    plans = [tb.plan(tb.matmul, x, x.T) for _ in range(3)]
    working = threading.Semaphore(0)

    def for_ever(plan):
        while plan.run():
            working.release()

    for plan in plans:
        threading.Thread(target=for_ever, args=[plan], daemon=True).start()
    for _ in range(6):
        working.acquire()


def refuse_threads_then_exit():
    with mock.patch.object(threading.Thread, "start", side_effect=RuntimeError):
        check("numba", only=["reorder", "matmul"])
    tb.set_num_threads(2)
    leave_daemons_at_work()


def test_when_no_thread_can_start_and_at_exit_with_daemons_in_kernels():
    in_child(refuse_threads_then_exit)


@pytest.mark.usefixtures("opencl")
def test_a_plan_is_not_reused_for_another_shape_of_kernel(monkeypatch):
    x = whole_numbers(*LARGE[:2])
    sources = set()
    for shape in ("cpu", "gpu"):
        monkeypatch.setenv("TILEBOOK_OPENCL_SHAPE", shape)
        on_device = tb.plan(tb.reorder, tb.asarray(x).to("opencl"), "ba")
        assert tb.plan(tb.reorder, x, "ba", backend="opencl").source == on_device.source
        sources.add(on_device.source)
    assert len(sources) == 2
