"""Each operation gives the same bits compiled, checked and in NumPy."""

import os
import platform
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import tilebook as tb
import tilebook_reference as reference
from tests.support import THOROUGH
from tilebook import simd
from tilebook.core.dtypes import BY_NAME
from tilebook.simd._emit import isa
from tilebook.testing._guards import Guarded

TYPES = ("f32", "s32", "u32", "s16", "u16", "s8", "u8")
WIDTHS = (1, 3, 4, 8, 16, 24, 64)
# Every type, and every width, meets each operation. A thorough run tries all pairs.
KINDS = [("f32", 16), ("s32", 24), ("u32", 3), ("s16", 8), ("u16", 1), ("s8", 4)]
KINDS += [("u8", 64), ("f32", 3)]
if THOROUGH:
    KINDS = [(dtype, lanes) for dtype in TYPES for lanes in WIDTHS]


def same(*expressions):
    return {expression: expression for expression in expressions}


# What a kernel says, and what that means in NumPy. `a` and `b` are vectors, `T` is
# their type and `N` their lanes, and `s` is a number of that type.
ANY = {
    **same("a + b", "a - b", "a * b", "-a", "abs(a)", "a + 3", "3 - a", "s * a"),
    **{
        f"simd.where(a {symbol} b, a, 7)": f"np.where(a {symbol} b, a, 7)"
        for symbol in ("<", "<=", ">", ">=", "==", "!=")
    },
    "simd.where(~(s < a) & (a > 1) | (b > 1) ^ (a > b), b, a)": (
        "np.where(~(s < a) & (a > 1) | (b > 1) ^ (a > b), b, a)"
    ),
    "simd.where(a < b, 1, 0)": "(a < b).astype('i4')",
    # Adding 0 hides which zero NumPy takes from 0 and -0.
    "simd.minimum(a, b) + 0": "np.minimum(a, b) + 0",
    "simd.maximum(a, b) + 0": "np.maximum(a, b) + 0",
    "simd.maximum(2, a)": "np.maximum(2, a)",
    "simd.full(1, a.max(), T) + 0": "a.max(keepdims=True) + 0",
    "simd.full(1, a.min(), T) + 0": "a.min(keepdims=True) + 0",
    "simd.full(N, s, T)": "np.full(N, s)",
    "simd.arange(N, dtype=T)": "np.arange(N, dtype=T)",
    "simd.zip_low(a, b)": "np.stack([a, b], 1).ravel()[:N]",
    "simd.zip_high(a, b)": "np.stack([a, b], 1).ravel()[N:]",
    "simd.pick(a, (N, 0, 0), other=b)": "np.array([b[0], a[0], a[0]])",
    "simd.pick(a, (N - 1, 0))": "a[[-1, 0]]",
    "simd.pick(a, N - 1 - simd.arange(N))": "a[::-1]",
    "simd.pick(a, simd.arange(N, 'u8') * 2, b)": "np.append(a, b)[::2]",
    "a.view('u8')": "a.view('u1')",
    **{f"a.astype({to!r})": f"convert(a, BY_NAME[{to!r}])" for to in TYPES},
    **{
        f"a.astype({to!r}).astype(np.float32)": (
            f"convert(a, BY_NAME[{to!r}]).astype('f4')"
        )
        for to in ("bf16", "f16")
    },
}
FLOAT = {
    **same("a / b", "0.1 / a", "a * 0.1"),
    "simd.sqrt(a)": "np.sqrt(a)",
    "simd.rint(a)": "np.rint(a)",
    **{f"simd.{name}(a)": f"eltwise({name!r}, a)" for name in ("exp", "log", "tanh")},
    # Small whole numbers, for which neither the order nor the fusing matters.
    "simd.fma(small(a), small(b), 5)": "whole(a) * whole(b) + 5",
    "simd.full(1, small(a).sum()) + 0": "whole(a).sum(keepdims=True) + 0",
    "a.view('bf16').astype('f32')": "a.view(BY_NAME['bf16']).astype('f4')",
    "a.view(np.uint16).view('f16').astype('f32')": "a.view('f2').astype('f4')",
}
INTEGER = {
    **same("a & b", "a | b", "a ^ b", "~a", "a << b", "a >> b", "a >> 3", "1 << a"),
    **same("a << (b & 7)", "a >> (b & 7)"),
    "simd.full(1, a.sum())": "a.sum(keepdims=True).astype('i4')",
}
IN_NUMPY = {
    "np": np,
    "BY_NAME": BY_NAME,
    "convert": reference.convert,
    "whole": lambda x: reference.convert(x, "i1").astype("f4"),
    "eltwise": lambda name, x: np.asarray(tb.reorder(x, post_ops=[tb.Eltwise(name)])),
}


@simd.kernel
def small(v):
    return v.astype("s8").astype("f32")


@cache
def kernel_of(expressions, dtype, lanes):
    """Stores the bytes of each expression in a row of `out`."""
    lines = ["def kernel(x, y, out):", "s = y[0]"]
    lines += ["a, b = simd.load(x, 0, N), simd.load(y, (0,), N)"]
    for row, expression in enumerate(expressions):
        lines += [f"simd.store(out, ({row}, 0), ({expression}).view('u8'))"]
    names = {"simd": simd, "np": np, "small": small, "N": lanes, "T": BY_NAME[dtype]}
    exec("\n    ".join(lines), names)
    return simd.kernel(names["kernel"])


def bits(x):
    """All NaNs count as one."""
    return (np.where(np.isnan(x), np.nan, x) if x.dtype == "f4" else x).tobytes()


@pytest.mark.parametrize(("dtype", "lanes"), KINDS)
@settings(max_examples=200 if THOROUGH else 15)
@given(data=st.data())
def test_each_operation(dtype, lanes, data):
    meanings = ANY | (FLOAT if dtype == "f32" else INTEGER)
    kernel = kernel_of(tuple(meanings), dtype, lanes)
    some = arrays(BY_NAME[dtype], lanes, fill=st.nothing())
    a, b = data.draw(some), data.draw(some)
    names = IN_NUMPY | {"a": a, "b": b, "s": b[0], "N": lanes, "T": a.dtype}
    with np.errstate(all="ignore"):
        wanted = [eval(meaning, names) for meaning in meanings.values()]
    for run in (kernel, kernel.checked):
        out = np.zeros((len(meanings), 8 * max(lanes, 3)), np.uint8)
        run(a, b, out)
        for expression, row, expected in zip(meanings, out, wanted, strict=True):
            actual = row[: expected.nbytes].view(expected.dtype)
            assert bits(actual) == bits(expected), (expression, run, actual, expected)
            assert not row[expected.nbytes :].any(), expression


@pytest.mark.parametrize("lanes", [3, 4, 8, 32])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_dot_wraps_and_never_saturates(dtype, lanes):
    bytes_ = 4 * lanes

    @simd.kernel
    def dots(sums, a, b):
        for row in range(len(sums)):
            x, y = simd.load(a, (row, 0), bytes_), simd.load(b, (row, 0), bytes_)
            simd.store(sums, (row, 0), simd.dot(simd.load(sums, (row, 0), lanes), x, y))

    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    a, b = random.integers(0, 256, (2, 40, bytes_), np.uint8)
    a, b = a.view(dtype), b.view(np.int8)
    a[:4], b[:4] = [[limits.min], [limits.max]] * 2, [[-128], [-128], [127], [127]]
    start = random.integers(-(2**31), 2**31, (40, lanes), np.int32)
    start[:20:2], start[1:20:2] = -(2**31), 2**31 - 1
    products = (a.astype("i8") * b).reshape(40, lanes, 4).sum(axis=2)
    for run in (dots, dots.checked):
        sums = start.copy()
        run(sums, a, b)
        assert np.array_equal(sums, (start + products).astype("i4"))


@pytest.mark.parametrize(("dtype", "lanes"), KINDS)
def test_a_count_touches_just_its_lanes(dtype, lanes):
    """In guarded memory, so that a stray read is a crash."""

    @simd.kernel
    def copy(x, whole, part, count, stream):
        v = simd.load(x, 0, lanes, count=count, fill=9)
        simd.store(whole, 0, v, stream=stream)
        simd.store(part, 0, v, count=count, stream=True)

    for count in (-(2**40), -1, *range(lanes + 2), 2**32, 2**40):
        taken = min(max(count, 0), lanes)
        x = Guarded(np.arange(10, 10 + taken).astype(BY_NAME[dtype]), "after").array
        for run in (copy, copy.checked):
            whole = np.zeros(lanes + 17, x.dtype)[count % 17 :]  # any alignment
            part = Guarded(np.zeros_like(x), "after").array
            run(x, whole, part, count, count % 2 == 0)
            assert whole[: lanes + 1].tolist() == [*x, *[9] * (lanes - taken), 0]
            assert np.array_equal(part, x)


CAPS = {"sse2": "", "avx2": "avx avx2 fma f16c sse4.1"}
if THOROUGH:
    CAPS |= {"avx": "avx sse4.1", "avx2 with vnni": CAPS["avx2"] + " avxvnni"}
    CAPS |= {"avx512": CAPS["avx2"] + " avx512f avx512bw avx512vl avx512dq"}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names features of x86")
@pytest.mark.parametrize("cap", CAPS)
def test_with_fewer_features(cap):
    features = CAPS[cap].split()
    if not set(features) <= isa.FEATURES:
        pytest.skip(f"this CPU lacks {cap}")
    capped = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": ",".join(f"+{name}" for name in features),
    }
    chosen = "not fewer" if THOROUGH else "f32-16 or s8-4 or (dot and int8-8)"
    command = [sys.executable, "-m", "pytest", "-qx", __file__, "-k", chosen]
    done = subprocess.run(
        command, env=os.environ | capped, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
