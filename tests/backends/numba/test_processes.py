"""What only a new process shows: the disk cache, other CPUs, fork and exit."""

import os
import platform
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import numpy as np, tilebook as tb
x = np.random.default_rng(0).normal(0, 300, (4, 17, 56, 56)).astype("f4")
def check(*args, **kwargs):
    fast = tb.reorder(*args, **kwargs)
    slow = tb.reorder(*args, **kwargs, backend="reference")
    assert fast.data.tobytes() == slow.data.tobytes(), (args[1:], kwargs)
"""


def run(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_first_call_compiles_little_and_a_second_process_nothing(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    script = "check(x[0, :16, 0, :16].copy(), 'ba')"
    first, second = run(script, **cache), run(script, **cache)
    assert first.count("data saved") == 3  # the launcher, the loops and one tile
    assert (second.count("data saved"), second.count("data loaded")) == (0, 3)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 CPU")
def test_the_oldest_x86():
    """It has no instruction for f16 or for rounding."""
    script = """
    for dtype in ("f16", "s8", "s32", "bf16"):
        check(x, "nhwc", dtype=dtype)
    check(x.astype("f2"), "nChw16c", dtype="f32")
    check(x, post_ops=[tb.Eltwise("round"), tb.Binary("max", x[0])])
    """
    run(script, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_hires_its_own_workers():
    script = """
    import os, threading
    check(x, "nhwc")
    if (child := os.fork()) == 0:
        check(x, "nhwc")
        os._exit(0 if threading.active_count() == 4 else 1)
    assert os.waitpid(child, 0)[1] == 0
    """
    run(script, TILEBOOK_NUM_THREADS="4")


def test_calls_from_many_threads_and_at_exit():
    script = """
    import atexit
    from concurrent.futures import ThreadPoolExecutor
    atexit.register(lambda: print(check(x, "nhwc")))  # runs after the workers have left
    def one(k):
        return np.array_equal(tb.reorder(x + k, "nhwc"), x + k)
    with ThreadPoolExecutor(6) as callers:
        assert all(callers.map(one, range(300)))
    """
    assert run(script, TILEBOOK_NUM_THREADS="3") == "None\n"
