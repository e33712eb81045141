"""A function runs in a child process as it would here, and cannot harm this one."""

import ctypes
import ctypes.util
import functools
import os
import signal
import subprocess
import sys
import threading
import time

import numba
import numpy as np
import pytest
from numba.extending import register_jitable
from numpy.lib.stride_tricks import as_strided

from tilebook.testing._guards import Guarded
from tilebook.testing._isolation import Isolated

FACTOR = 2


def outcome_of(fn, *args, seconds=60, **options):
    with Isolated(fn, **options) as child:
        outcome = child.call(*args, seconds=seconds)
        assert child.why_not is None
    return outcome


def test_one_child_serves_many_functions():
    first, second = (outcome_of(lambda: os.getpid()).value for _ in range(2))
    assert first == second != os.getpid()


def test_an_exception_has_its_line_and_its_line_breaks():
    def fails():
        raise ValueError("one\ntwo")

    failure = outcome_of(fails).failure
    assert failure.sentence == "It raised ValueError: one\ntwo"
    assert failure.line.text == r'raise ValueError("one\ntwo")'


def test_a_crash_has_its_line_and_the_next_call_works():
    def read(address):
        return address and ctypes.string_at(address, 1)

    with Isolated(read) as child:
        failure = child.call(8).failure
        assert child.call(0).value == 0
    assert (failure.kind, failure.error) == ("crash", "SIGSEGV")
    assert "string_at" in failure.line.text


def test_an_endless_loop_is_stopped_and_so_is_its_printing(capsys):
    def chatter():
        while True:
            print("again" * 100)

    failure = outcome_of(chatter, seconds=1).failure
    assert (failure.kind, failure.line.function) == ("hang", "chatter")
    assert 0 < len(capsys.readouterr().out) < 200_000


def test_compiling_does_not_count_against_the_limit():
    def attempt():
        from numba.core.compiler_lock import global_compiler_lock

        with global_compiler_lock:
            time.sleep(2.5)

    assert outcome_of(attempt, seconds=2).failure is None


def test_ctrl_c_ends_the_child():
    def interrupts(parent):
        os.kill(parent, signal.SIGINT)
        time.sleep(60)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with Isolated(interrupts) as child:
            with pytest.raises(KeyboardInterrupt):
                child.call(os.getpid(), seconds=60)
            assert not child.is_alive
    finally:
        signal.signal(signal.SIGINT, before)


def test_printing_is_passed_on(capsys):
    outcome_of(lambda: print("µ"))
    outcome_of(lambda: print("unheard"), quiet=True)
    assert capsys.readouterr().out == "µ\n"


def test_a_numba_function_sees_todays_globals(monkeypatch):
    scaled = numba.njit(lambda x: FACTOR * x)
    assert outcome_of(scaled, 1).value == 2
    monkeypatch.setitem(globals(), "FACTOR", 3)
    assert outcome_of(scaled, 1).value == 3


def test_a_cached_function_is_copied():
    @functools.cache
    def factorial(n):
        return n * factorial(n - 1) if n else 1

    assert outcome_of(factorial, 4).value == 24


def test_a_global_that_is_found_by_its_name_is_found_here(monkeypatch):
    notebook = vars(sys.modules["__main__"])
    monkeypatch.setitem(notebook, "hidden", 7)
    with Isolated(eval("lambda: eval('hidden')", notebook)) as child:
        assert child.call().value == 7
    assert "hidden" in child.why_not


def test_a_crash_with_no_line_of_the_readers_names_none():
    failure = outcome_of(ctypes.string_at, 8, 1).failure
    assert (failure.kind, failure.line) == ("crash", None)


def test_an_edited_module_is_imported_again(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for text in ("1", "22"):
        (tmp_path / "edited.py").write_text(f"VALUE = {text}")
        assert outcome_of(lambda: __import__("edited").VALUE).value == int(text)


def test_a_c_function_keeps_its_types():
    library = ctypes.CDLL(ctypes.util.find_library("m"))
    whole = np.ctypeslib.ndpointer(np.float64, flags="C")
    library.modf.argtypes = ctypes.c_double, whole
    library.frexp.argtypes = ctypes.c_double, ctypes.POINTER(ctypes.c_int)
    library.modf.restype = library.frexp.restype = ctypes.c_double
    assert outcome_of(library.modf, 2.5, np.zeros(1)).value == 0.5
    assert outcome_of(lambda: library.frexp(6, ctypes.c_int())).value == 0.75


def test_what_cannot_be_copied_runs_here():
    lock = threading.Lock()
    with Isolated(lambda: lock.locked() or os.getpid()) as child:
        assert child.call().value == os.getpid()
    assert "lock" in child.why_not


def test_what_only_this_numba_knows_runs_here():
    helper = register_jitable(lambda x: x + 1)
    with Isolated(numba.njit(lambda x: helper(x))) as child:
        assert child.call(1).value == 2
    assert "Numba" in child.why_not


def test_a_script_needs_no_main_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from tilebook.testing._isolation import Isolated\n"
        "print('once')\n"
        "with Isolated(lambda: __name__) as child:\n"
        "    print(child.call().value, child.why_not)\n"
    )
    command = [sys.executable, "-W", "error", script]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("once\n__main__ None\n", "")


@pytest.mark.parametrize(("fence", "step"), [("after", 4), ("before", -4)])
def test_the_first_stray_read_meets_the_fence(fence, step):
    def read(count):
        x = Guarded(np.ones(3, np.float32), fence).array[:: step // 4]
        return as_strided(x, (count,), (step,)).sum()

    with Isolated(read) as child:
        assert child.call(3).value == 3
        assert child.call(4).failure.kind == "crash"


@pytest.mark.parametrize("fence", ["before", "after", None])
def test_a_guarded_copy_keeps_values_and_strides(fence):
    x = np.arange(24, dtype=np.int16).reshape(4, 6)
    for view in (x, x.T, x[::-1, 1::2], x[:0], x[1, 1, ...]):
        guarded = Guarded(view, fence)
        np.testing.assert_array_equal(guarded.array, view, strict=True)
        assert guarded.array.strides == view.strides
        guarded.array[...] = 0
        assert guarded.strayed() is None
    assert Guarded(x, fence, align=64).array.ctypes.data % 64 == 0
