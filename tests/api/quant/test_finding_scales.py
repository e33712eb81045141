"""Finding scales: every layout and granularity, the extremes, threads and memory."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilebook as tb
import tilebook_reference as ref
from tests.cases import Operand, reorders
from tests.quantization import F32, found_for, on, spread, stored_for
from tests.support import THOROUGH, TYPES, Memory, assert_same_bits, edge_values
from tilebook.api.call import prepare
from tilebook.api.request import request_of
from tilebook.problems import scales as scales_problem
from tilebook.testing._quant_strategies import blocks, seeds
from tilebook.testing._strategies import readable, shapes

SEARCHES = [
    ("s8", True, "f32"),
    ("u4", False, "f16"),
    ("f4_e2m1", True, "e8m0"),
    ("s8", False, "e8m0"),
    ("u8", False, "f32"),
    ("f8_e4m3", True, "bf16"),
]
if THOROUGH:
    SEARCHES = [
        (name, symmetric, scale)
        for name in ("s8", "u8", "s4", "u4", "f8_e4m3", "f8_e5m2", "f4_e2m1")
        for symmetric in (True, False)[: 1 + (name[0] != "f")]
        for scale in ("f32", "f16", "bf16", "e8m0")
    ]


def ordinary(operand, seed):
    """Multiples of 8, some of them 0 and perhaps all of one sign, in guarded memory."""
    rng = np.random.default_rng(seed)
    values = rng.integers(-40, 41, operand.shape) * (rng.random(operand.shape) < 0.8)
    values = np.asarray((values + 40 * (seed % 3 - 1)) * 8)
    return Memory(operand, ref.convert(values, TYPES[operand.dtype]))


def find(x, block, name, symmetric, scale, backend):
    """Only the search, which takes one kernel for all layouts."""
    options = block, TYPES[name], symmetric, TYPES[scale]
    search = prepare(request_of(scales_problem.describe, [x], options), None, backend)
    search.run(())
    return [np.asarray(table) for table in (search.result, *search.side_results)]


def test_quantize_in_any_layout(backend):
    def holds(search, seed, data):
        name, symmetric, scale_type = search
        case = data.draw(reorders("f32", name))
        shape, block = case.src.shape, data.draw(blocks(case.src.shape))
        x, y = ordinary(case.src, seed), Memory(case.dst)
        how = {"symmetric": symmetric, "scale_dtype": scale_type, "backend": backend}
        t = tb.quantize(x.tensor, name, block=block, out=y.tensor, **how)
        scale, points = found_for(x.values(), name, block, symmetric, scale_type)
        assert_same_bits(t.quant.scale.ravel(), scale.ravel())
        assert (t.quant.zero_point == points).all()
        each = spread(scale, shape, block), spread(points, shape, block)
        y.assert_holds(stored_for(x.values(), name, *each, "onednn", True))

    on(backend, holds, search=st.sampled_from(SEARCHES), seed=seeds(), data=st.data())


@pytest.mark.parametrize("src", TYPES if THOROUGH else ["f32", "s4"])
def test_the_search_in_any_layout(fast_backend, src):
    def holds(shape, seed, data):
        x = ordinary(Operand(shape, src, data.draw(readable(shape))), seed)
        search = data.draw(blocks(shape)), "u8", False, "f32"
        expected = find(x.tensor, *search, "reference")
        for pair in zip(find(x.tensor, *search, fast_backend), expected, strict=True):
            assert_same_bits(*pair)
        x.assert_untouched()

    count = 40 if fast_backend == "numba" else 3
    on(fast_backend, holds, fast=count, shape=shapes(), seed=seeds(), data=st.data())


@pytest.mark.parametrize("search", SEARCHES, ids=str)
def test_ranges_of_every_size(fast_backend, search):
    x = edge_values("f32")
    x = x[np.abs(x) <= {"f16": 1e4, "f32": np.finfo(F32).max}.get(search[2], 1e38)]
    x = x if THOROUGH else np.append(x[::37], x.max())
    other = np.random.default_rng(0).permutation(x)
    x = np.concatenate([np.stack([x, y], 1) for y in (x, -x, other)])
    expected = find(x, (1, None), *search, "reference")
    for pair in zip(find(x, (1, None), *search, fast_backend), expected, strict=True):
        assert_same_bits(*pair)


@pytest.mark.parametrize(
    "block", [(None, None), (1, None), (None, 1), (1, 32), (32, 1), (None, 700)]
)
def test_large_tensors_on_any_number_of_threads(block):
    x = np.random.default_rng(0).normal(size=(333, 1100)).astype(F32)
    x[-1, -1], x[0, 0] = 9, -7
    before = tb.get_num_threads()
    try:
        for threads, y, own in ((1, x, block), (3, x, block), (2, x.T, block[::-1])):
            tb.set_num_threads(threads)
            expected = ref.find_scales(y, TYPES["u8"], own, False)
            found = find(y, own, "u8", False, "f32", "numba")
            for pair in zip(found, expected, strict=True):
                assert_same_bits(*pair)
    finally:
        tb.set_num_threads(before)


@pytest.mark.parametrize("bad", [np.nan, -np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_named(backend, bad):
    out = np.full((300, 301), 7, np.int8)
    for at, how in [((0, 0), {}), ((299, 300), {"axis": 1}), ((5, 40), {"axis": 0})]:
        x = np.ones(out.shape, F32)
        x[at] = bad
        with pytest.raises(ValueError, match=rf"x at \({at[0]}, {at[1]}\) is {bad}"):
            tb.quantize(x, "s8", out=out, backend=backend, **how)
    assert (out == 7).all()


def test_a_scale_that_its_type_cannot_hold(backend):
    with pytest.raises(ValueError, match="too large for scale_dtype=f16"):
        tb.quantize(F32([[1e9, 0]]), "u4", scale_dtype="f16", backend=backend)


@given(st.sampled_from(SEARCHES), st.floats(-100, 100), st.floats(0, 100))
def test_from_range_is_the_search(search, low, width):
    name, symmetric, scale = search
    ends, how = F32([low, low + width]), {"symmetric": symmetric, "scale_dtype": scale}
    found = tb.quantize(ends, name, backend="reference", **how).quant
    assert tb.Quant.from_range(*ends, name, **how) == found


def test_quantized_input_counts_by_its_values():
    x = tb.asarray(np.array([1, -2], "i1"), tb.Quant(63.5))
    t = tb.quantize(x, "s8", backend="reference")
    assert (t.quant.scale, np.asarray(t).tolist()) == (1, [64, -127])


@pytest.mark.parametrize(
    ("name", "how"),
    [("s8", {}), ("s8", {"axis": 1}), ("s4", {"block": (1, 32)})],
    ids=str,
)
def test_memory_is_the_output_and_the_scales(name, how):
    x = np.random.default_rng(0).random((1024, 1024), F32)
    tb.dequantize(tb.quantize(x, name, **how), out=x)  # compiling takes memory too
    tracemalloc.start()
    try:
        t = tb.quantize(x, name, **how)
        tb.dequantize(t, out=x)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert t.data.nbytes <= peak < t.data.nbytes + t.quant.scale.nbytes + 48_000
