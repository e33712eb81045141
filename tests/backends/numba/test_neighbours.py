"""A kernel leaves the process as other libraries had set it up."""

import ctypes
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from numba import njit

import tilebook as tb
from tests.backends.numba.emulation import at_level, unit
from tests.support import assert_same_bits
from tilebook.backends.numba.intrinsics import IEEE_MODE, swap_float_mode
from tilebook.backends.numba.product import levels
from tilebook.simd._emit import isa

FLUSH_TO_ZERO = IEEE_MODE | (0x8040 if isa.X86 else 1 << 24)
HALVES = np.ones((32, 32), ml_dtypes.bfloat16)


@pytest.mark.usefixtures("restored_threads")
def test_the_callers_amx_configuration_comes_back(monkeypatch):
    tb.set_num_threads(1)
    theirs = (b"\1" + bytes(15) + b"\x20").ljust(48, b"\0") + b"\3".ljust(16, b"\0")
    monkeypatch.setattr(unit, "config", theirs)
    with at_level("amx", emulated=True):
        plan = tb.plan(tb.matmul, HALVES, HALVES, dtype="f32")
        assert "tdpbf16ps" in plan.inner_loop
        assert (np.asarray(plan.run()) == 32).all()
    assert unit.config == theirs


def test_only_a_product_that_uses_amx_asks_for_it():
    with at_level("amx", emulated=True):
        levels.may_use_amx.return_value = False
        tb.matmul(np.ones((32, 32), "f4"), np.ones((32, 32), "f4"))
        levels.may_use_amx.assert_not_called()
        plan = tb.plan(tb.matmul, HALVES, HALVES, dtype="f32")
        levels.may_use_amx.assert_called()
        assert "tdpbf16ps" not in plan.inner_loop
        assert (np.asarray(plan.run()) == 32).all()


@pytest.mark.parametrize(
    ("system", "cpu", "capabilities", "has_dot"),
    [
        ("linux", "neoverse-n1", 1 << 20 | 3, True),
        ("linux", "cortex-a72", 3, False),
        ("linux", "generic", 1 << 20 | 3, False),
        ("darwin", "apple-m1", 0, True),
    ],
)
def test_an_arm_machine_gets_its_level(system, cpu, capabilities, has_dot):
    with mock.patch.object(ctypes, "CDLL") as libc:
        libc().getauxval.return_value = capabilities
        features = isa.arm_features(system, cpu)
    assert features == levels.LEVELS["neon_dot" if has_dot else "neon"].features


@pytest.mark.skipif(not (isa.X86 or isa.ARM), reason="the mode is not known here")
@pytest.mark.usefixtures("restored_threads")
@pytest.mark.parametrize("threads", [1, 3])
def test_subnormals_survive_a_caller_that_flushes_them(threads):
    tb.set_num_threads(threads)
    swap = njit(lambda mode: swap_float_mode(mode))
    x = np.full(1 << 20, 2.0**-140, "f4")
    plan, expected = tb.plan(tb.binary, "add", x, x), x + x
    before = swap(FLUSH_TO_ZERO)
    try:
        flushed, result = x + x, plan.run()
    finally:
        after = swap(before)
    assert not flushed.any()
    assert after >> 6 == FLUSH_TO_ZERO >> 6
    assert_same_bits(result, expected)
