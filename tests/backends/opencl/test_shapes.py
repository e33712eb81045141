"""Each variant of both shapes of kernel, on tensors that have tails everywhere."""

import numpy as np
import pytest
from hypothesis import given

import tilebook as tb
import tilebook_reference as ref
from tests.arithmetic import combined, quarters
from tests.cases import binaries
from tests.support import assert_same_bits, filled, poisoned, random_values

pytest.importorskip("pyopencl")

from tests.backends.opencl.guarded import on_device
from tests.backends.opencl.simulation import affordable, assume_affordable
from tilebook.backends.opencl import launch
from tilebook.backends.opencl.nest import moves, patches

pytestmark = pytest.mark.usefixtures("opencl")


@pytest.fixture
def tiled(monkeypatch):
    monkeypatch.setattr(moves, "MIN_TILED", 200)


def planned(primitive, *inputs, tag, dtype, **options):
    """A plan into a dirty buffer, which has run and given the reference's bytes."""
    expected = primitive(*inputs, **options, backend="reference")
    expected = tb.reorder(expected, tag, dtype=dtype, backend="reference")
    dirt = np.full(expected.data.nbytes, 0xFF, np.uint8)
    dirt[-1] = 0x0F  # half of it may belong to no element
    out = tb.from_buffer(dirt, expected.layout, dtype).to("opencl")
    plan = tb.plan(primitive, *(x.to("opencl") for x in inputs), out=out, **options)
    assert plan.run().to("cpu").data.tobytes() == expected.data.tobytes()
    return plan


def source(size, tag, dtype):
    return tb.reorder(quarters(size), tag, dtype=dtype, backend="reference")


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    ("size", "move", "cpu", "gpu"),
    [
        ((1, 37, 70), "abc acb f32 f32", "transposed", "local memory"),
        ((1, 35, 50), "abc acb u8 u8", "16, transposed", "local memory"),
        ((1, 3, 150), "abc aBc8b f32 f32", "5 of them padding", "local memory"),
        ((1, 3, 150), "acb abc u8 f32", "shuffled", "local memory"),
        ((1, 38, 22), "abc acb s4 u4", "transposed", "local memory"),
        ((1, 1, 2102), "abc abc f32 f4_e2m1", "1 load of 32", "1 rows of 2048"),
        ((1, 5, 50), "abc aBc48b f32 f32", "", "local memory"),
        ((1, 15, 21), "abc acb s4 u4", "work-group", "local memory"),  # odd rows
    ],
    ids=str,
)
def test_reorder(shape, tiled, size, move, cpu, gpu):
    src_tag, tag, src, dst = move.split()
    plan = planned(tb.reorder, source(size, src_tag, src), tag=tag, dtype=dst)
    assert {"cpu": cpu, "gpu": gpu}[shape] in plan.inner_loop


@pytest.mark.oclgrind
def test_a_shuffle_of_a_blocked_axis(shape, tiled):
    x = source((2, 20, 19), "aBc8b", "f32")
    plan = planned(tb.shuffle, x, groups=2, tag="aBc8b", dtype="f32")
    assert plan.impl == "opencl:gather"
    assert {"cpu": "store of 8", "gpu": "gathers"}[shape] in plan.inner_loop


@pytest.mark.oclgrind
def test_a_sum_adds_each_tail_once(shape, tiled):
    a, b, old = quarters((9, 36)), quarters((36, 9), 1).T, quarters((9, 36), 2)
    out = poisoned(a.shape, "ab", values=old).to("opencl")
    post_ops = [tb.Eltwise("relu", 0.25), tb.Sum(0.5)]
    x, y = (tb.asarray(v).to("opencl") for v in (a, b))
    tb.binary("max", x, y, post_ops=post_ops, out=out)
    assert_same_bits(out, combined("max", a, b, post_ops, old=old))


@pytest.mark.oclgrind
@affordable
@given(case=binaries("f32", "u4", "s4"))
def test_binary(shape, case):
    (a, x), (b, y), (out, old) = filled(case.a), filled(case.b, 1), filled(case.dst, 2)
    assume_affordable(out.span)
    with on_device(out, a, b) as (result, one, other):
        tb.binary("sub", one, other, post_ops=[tb.Sum()], out=result)
    out.assert_holds(combined("sub", x, y, [tb.Sum()], "s4", old))


@pytest.mark.parametrize("shape", ["gpu"], indirect=True)
def test_a_device_with_small_work_groups(shape, monkeypatch):
    """A size that divides no patch, so a barrier in divergent code would show."""
    monkeypatch.setattr(launch, "GROUP_SIZE", 7)
    values = random_values((45, 70), "f32")
    y = tb.reorder(tb.asarray(values).to("opencl"), "ba")
    assert_same_bits(y.to("cpu").data, ref.block(values, (1, 0), []))


def test_every_patch_fits_and_reads_its_rows_from_different_banks():
    for across, down in np.ndindex(14, 14):
        width, height = patches.patch_shape(2**across, 2**down, transposed=True)
        pitch = patches.pitch(width, height)
        assert height <= pitch <= patches.LOCAL_ELEMENTS // width
        y, x = np.divmod(np.arange(min(patches.BANKS, width * height)), width)
        banks = (x * pitch + y) % patches.BANKS
        assert len(set(banks)) == len(banks)


def test_a_plan_shows_what_was_built(shape, tiled):
    x = source((1, 37, 70), "abc", "f32").to("opencl")
    plan = tb.plan(tb.reorder, x, "acb")
    assert {"cpu": "void tiles(", "gpu": "#define STAGED"}[shape] in plan.source
    assert "-cl-std=CL1.2" in plan.options


@pytest.mark.oclgrind
@pytest.mark.parametrize("skip", [0, 1])
def test_a_large_result_is_streamed_at_any_alignment(shape, tiled, monkeypatch, skip):
    monkeypatch.setattr(moves, "LARGE_BYTES", 0)
    x = quarters((32, 48))
    whole = tb.asarray(np.full(2 + x.size, 7, "f4")).to("opencl")
    out = whole[skip : skip + x.size].reshape(48, 32)
    plan = tb.plan(tb.reorder, tb.asarray(x).to("opencl").T, out=out)
    assert ("STREAM(UNALIGNED" in plan.source) == (shape == "cpu")
    plan.run()
    expected = np.insert(np.full(2, 7, "f4"), skip, x.T.ravel())
    assert_same_bits(whole.to("cpu"), expected)
