"""Products with grouped weights, against the reference, in guarded memory."""

import gc
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import tilebook as tb
from tests.backends.numba.emulation import at_level
from tests.cases import Operand
from tests.support import THOROUGH, TYPES, Memory, assert_same_bits, random_values
from tilebook import dispatch
from tilebook.backends.numba.grouped import fit, plan
from tilebook.backends.numba.grouped.block import (
    MOST_DEPTH,
    MOST_ROWS,
    TILE_ROWS,
    WIDTH,
)
from tilebook.core import huge_pages
from tilebook.core.tags import parse
from tilebook.simd._emit import isa
from tilebook.testing._strategies import Blocked

pytestmark = pytest.mark.usefixtures("restored_threads")

# The stored type, the tables' type, the group, the zero points' type, and any offset.
Q4_0, Q8_0 = ("s4", "f16", 32, None, False), ("s8", "f16", 32, None, False)
Q4_K, Q6_K = ("u4", "f32", 32, None, True), ("s8", "f32", 16, None, False)
EVERYTHING = "u8", "bf16", 64, "u8", True
KINDS = [Q4_0, Q8_0, Q4_K, Q6_K, EVERYTHING, ("u4", "f16", 128, "u4", False)]
# Whole tiles; then one row too many, a short last group, and a strip with one column.
SHAPES = [(1, 96, WIDTH), (MOST_ROWS + TILE_ROWS + 1, 261, 2 * WIDTH + 1)]


def weights(depth, columns, dtype, table, group, points, has_offset, exact=False):
    """Stored numbers over their whole range. With `exact`, no float sum rounds."""
    rng, grid = np.random.default_rng(depth), (-(-depth // group), columns)
    scale, offset = rng.normal(size=(2, *grid))
    if exact:
        scale, offset = 2.0 ** rng.integers(-1, 2, grid), rng.integers(-9, 9, grid) / 4
    quant = tb.Quant(
        scale.astype(TYPES[table]),
        random_values(grid, points) if points else 0,
        offset=offset.astype(TYPES[table]) if has_offset else None,
        block=(group, 1),
    )
    return tb.asarray(random_values((depth, columns), dtype), quant)


def activations(*shape, exact=False):
    rng, grid = np.random.default_rng(shape), (*shape[:-1], -(-shape[-1] // 32))
    scale = 2.0 ** rng.integers(-1, 2, grid) if exact else rng.normal(size=grid)
    quant = tb.Quant(scale, block=(*[1] * (len(shape) - 1), 32))
    return tb.asarray(rng.integers(-128, 128, shape).astype("i1"), quant)


def packed(w, **how):
    return tb.pack_weights(w, backend="reference", **how)


def guarded(shape, dtype, tag, values=None):
    parsed = parse(tag, shape)
    return Memory(Operand(shape, dtype, Blocked(*parsed)), values)


def check(a, w, impl="numba:grouped", tag="abx", **options):
    wanted = tb.matmul(a, w, backend="reference", **options)
    for threads in (1, 3):
        tb.set_num_threads(threads)
        out = guarded(wanted.shape, "f32", tag)
        product = tb.plan(tb.matmul, a, w, out=out.tensor, **options)
        assert product.impl == impl
        product.run()
        out.assert_holds(np.asarray(wanted))
    return product


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_bytes_give_the_references_bits(kind):
    for rows, depth, columns in SHAPES:
        w = packed(weights(depth, columns, *kind))
        assert not check(activations(rows, depth), w).declined


@pytest.mark.parametrize("kind", [Q4_K, EVERYTHING], ids=str)
def test_floats_meet_the_values_of_weights_with_offsets(kind):
    w = packed(weights(261, WIDTH + 1, *kind, exact=True), src_dtype="f32")
    a = np.random.default_rng(0).integers(-9, 9, (18, 261))
    check(a[:1].astype("f4"), w)
    check(a[:5].astype(TYPES["bf16"]), w)
    if (
        THOROUGH or kind is EVERYTHING
    ):  # many rows, for which a block of values is copied
        check(a.astype(TYPES["bf16"]), w, "numba:brgemm")


def test_an_offset_that_cancels_its_weight_leaves_no_error():
    quant = tb.Quant(
        np.full((2, 3), 1000.25), offset=np.full((2, 3), -7001.75), block=(32, 1)
    )
    w = packed(tb.asarray(np.full((64, 3), 7, TYPES["u4"]), quant))
    a = np.random.default_rng(0).standard_normal((1, 64), np.float32)
    assert not np.asarray(check(a, w).out).any()


def test_mxfp4_is_multiplied_as_whole_numbers():
    for rows, depth, columns in SHAPES:
        w = weights(depth, columns, "f4_e2m1", "e8m0", 32, None, False, exact=True)
        product = check(activations(rows, depth, exact=True), packed(w))
        assert "s8 x f4_e2m1 by dots" in product.inner_loop


def test_the_weights_as_arms_dot_takes_them(monkeypatch):
    monkeypatch.setattr(fit, "DOT_BYTES", "s8")
    dispatch.forget()
    try:
        for kind in (Q8_0, EVERYTHING):
            product = check(activations(1, 96), packed(weights(96, 9, *kind)))
            assert "becomes s8" in product.explain()
    finally:
        dispatch.forget()


def test_the_padding_of_the_weights_is_not_trusted():
    for kind in (Q4_0, Q8_0):
        w = weights(37, 5, *kind)
        dirty = guarded(w.shape, kind[0], packed(w).layout.tag, np.asarray(w))
        check(activations(2, 37), dirty.tensor._with(packed(w)._scales))
        dirty.assert_untouched()


def test_a_sum_of_zeros_keeps_its_sign():
    a = tb.asarray(np.zeros((1, 64), "i1"), tb.Quant([1, 1], block=(1, 32)))
    quant = tb.Quant(np.array([[-1, -1], [-1, 1]], "f2"), block=(32, 1))
    product = check(a, packed(tb.asarray(np.ones((64, 2), "i1"), quant)))
    assert np.signbit(np.asarray(product.out)).tolist() == [[True, False]]


def test_any_layout_of_a_and_of_the_result():
    w = packed(weights(96, 70, *Q4_0))
    check(activations(96), w)
    check(activations(2, 7, 96), w)
    check(activations(2, 7, 128)[:, ::-2, 32:], w)
    check(tb.reorder(activations(7, 96), "ba", backend="reference"), w, tag="Ba16b")
    by_row = tb.Quant(np.arange(1, 8), axis=0)
    check(tb.asarray(np.asarray(activations(7, 96)), by_row), w)


def test_bias_post_ops_and_a_residual_in_place():
    a, w = activations(7, 96), packed(weights(96, 70, *Q4_0))
    bias, gate, x = np.random.default_rng(0).standard_normal((3, 7, 70), np.float32)
    post_ops = [tb.Eltwise("relu"), tb.Binary("mul", gate), tb.Binary("add", x)]
    wanted = check(a, w, bias=bias[0], post_ops=post_ops).out
    tb.matmul(a, w, bias=bias[0], post_ops=post_ops, out=x)
    assert_same_bits(x, wanted)
    swish = [tb.Eltwise("swish")]  # an approximation, whose bits are the back end's own
    assert_same_bits(tb.matmul(a, w, post_ops=swish), tb.reorder(a @ w, post_ops=swish))


def test_a_four_bit_result_is_written_by_one_thread():
    tb.set_num_threads(3)
    a, w = activations(7, 96), packed(weights(96, 4 * WIDTH + 1, *Q4_0))
    how = {"dtype": "s4", "quant": tb.Quant(500.0)}
    product = tb.plan(tb.matmul, a, w, **how)
    assert "one thread does it all" in " ".join(product.explain().split())
    assert_same_bits(product.run(), tb.matmul(a, w, backend="reference", **how))


def test_a_long_product_goes_in_rounds(monkeypatch):
    monkeypatch.setattr(plan, "ROUND_PRODUCTS", 1 << 17)
    check(activations(3 * MOST_ROWS, 96), packed(weights(96, 5 * WIDTH - 3, *Q4_0)))


def test_the_longest_sum_fits_in_scratch_memory():
    check(activations(MOST_ROWS, MOST_DEPTH), packed(weights(MOST_DEPTH, 2, *Q6_K)))


@pytest.mark.parametrize("kind", [Q4_0, Q8_0], ids=str)
def test_other_layouts_are_packed_by_each_run(kind):
    a, w = activations(7, 96), weights(96, 70, *kind)
    # As a model's file has them, and as release 0.1.0 packed them on two kinds of CPU.
    for tag in ("ab", "ba", "BA16b2a", "Ba64b")[: None if THOROUGH else 3]:
        product = check(a, tb.reorder(w, tag), "numba:grouped_unpacked")
        assert "pack_weights" in dict(product.declined)["numba:grouped"]
        assert "Each run first packs all of b" in product.explain()


def test_one_zero_point_for_all_is_spread_by_each_run():
    scale = np.random.default_rng(0).random((3, 70)).astype("f2")
    quant = tb.Quant(scale, np.array(8, TYPES["u4"]), block=(32, 1))
    w = packed(tb.asarray(random_values((96, 70), "u4"), quant))
    product = check(activations(1, 96), w, "numba:grouped_unpacked")
    assert "a table of b" in dict(product.declined)["numba:grouped"]


def _problem(a, w):
    return tb.plan(tb.matmul, a, w, backend="reference")._prepared.recipe.problem


def test_what_is_declined_names_its_cure():
    a, w = activations(2, 96), weights(96, 8, *Q8_0)
    shared = tb.Quant(np.ones((3, 2)), block=(32, 4))
    cases = {
        "Make it with tb.quantize.x": (np.ones((2, 96), "u1"), w),
        "Make it with tb.quantize$": (a, np.ones((96, 8), "i1")),
        "one .K, N. at a time": (a, w[None]),
        "columns of b share": (a, tb.asarray(np.asarray(w), shared)),
        "no multiple of 16": (a, weights(96, 8, "s8", "f16", 24, None, False)),
        "times a power of two": (a, weights(96, 8, "s8", "f16", 48, None, False)),
        "Split the sum": (activations(1, 1 << 17), weights(1 << 17, 1, *Q8_0)),
    }
    for cure, factors in cases.items():
        with pytest.raises(plan.Declined, match=cure):
            plan.build(_problem(*factors))
    if isa.LANES > 4:
        capped = pytest.raises(plan.Declined, match="TILEBOOK_MAX_ISA allows only")
        with at_level("portable", emulated=False), capped:
            plan.build(_problem(a, w))


def test_a_plan_holds_no_copy_of_the_weights():
    a, w = activations(7, 2048), weights(2048, 2048, *Q8_0)
    for each in (w, packed(w)):
        tb.matmul(a, each)
        dispatch.forget()
        tracemalloc.start()
        product = tb.plan(tb.matmul, a, each)
        product.run()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert held - product.out.data.nbytes < 128 * 1024  # half of the scales


def test_the_account_shows_the_real_kernel():
    product = tb.plan(
        tb.matmul, activations(TILE_ROWS, 96), packed(weights(96, 8, *Q4_0))
    )
    assert "3 stretches" in product.explain()
    assert "starts from -8 times the sum" in " ".join(product.explain().split())
    assert "vectorized" in product.assembly()
    if "avx512vnni" in isa.FEATURES:
        assert product.assembly().count("vpdpbusd") == 2 * TILE_ROWS * WIDTH // 16


@pytest.mark.skipif(not huge_pages.allocate(1 << 16), reason="no huge pages here")
def test_packed_weights_share_a_mapping_and_give_their_pages_back():
    values = random_values((256, 256), "s8")
    first, second = (tb.pack_weights(values, backend="reference") for _ in range(2))
    memory, start = first._buffer.owner.base.obj, first._buffer.address
    at = start - np.frombuffer(memory, np.uint8).ctypes.data
    assert any(memory[at : at + 65536])
    view = first[:]
    del first
    gc.collect()
    assert_same_bits(view, values)
    del view
    gc.collect()
    assert not any(memory[at : at + 65536])
    assert_same_bits(second, values)


@pytest.mark.skipif(isa.NAME != "avx512", reason="this CPU's own tests cover it")
@pytest.mark.parametrize(
    "features", ["+avx,+avx2,+fma,+f16c,+sse4.1", ""][: 1 + THOROUGH]
)
def test_on_an_older_cpu(features):
    cpu = "haswell" if features else "x86-64"
    only = "references_bits or mxfp4 or floats_meet"
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:xdist", __file__]
    if not THOROUGH:
        only = "(references_bits and s4) or mxfp4"
    done = subprocess.run(
        [*command, "-k", only],
        env=os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features},
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.skipif(not THOROUGH, reason="a sweep")
@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_many_shapes(kind):
    for rows, depth, columns in np.random.default_rng(0).integers(1, 200, (150, 3)):
        a, w = activations(rows // 2 + 1, depth), weights(depth, columns, *kind)
        wanted = tb.matmul(a, w, backend="reference")
        for each in (w, packed(w)):
            assert_same_bits(tb.matmul(a, each), wanted)
