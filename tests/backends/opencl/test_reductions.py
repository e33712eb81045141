"""Reductions in both shapes of kernel, with limits so low that small tensors take
vectors, several pieces and slices."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilebook as tb
from tests.arithmetic import chained
from tests.cases import Operand
from tests.reductions import (
    LONG_ROWS,
    assert_admitted,
    long_rows,
    some_axes,
    values,
    windows,
)
from tests.support import THOROUGH, Memory, assert_same_bits
from tilebook.testing import bounds
from tilebook.testing._quant_strategies import seeds
from tilebook.testing._strategies import blocked, readable, shapes, writable

pytest.importorskip("pyopencl")

from tests.backends.opencl.guarded import on_device
from tests.backends.opencl.simulation import REPORTS, affordable, assume_affordable

pytestmark = pytest.mark.usefixtures("opencl")
simulated = pytest.mark.skipif(
    not (REPORTS or THOROUGH), reason="it runs under Oclgrind"
)


def check_in_any_layouts(data, size, call, bound):
    common = data.draw(st.none() | blocked(size))
    v = values(size, "f32", data.draw(seeds()))
    x = Memory(Operand(size, "f32", common or data.draw(readable(size))), v)
    allowed = bound(x.values())
    result = allowed.truth.shape
    format = common if common and len(result) == len(size) else None
    y = Memory(Operand(result, "f32", format or data.draw(writable(result))))
    assume_affordable(x.span)
    with on_device(y, x) as (out, source):
        call(source, out=out)
    assert_admitted(allowed, y.tensor)
    y.assert_holds(y.values())


@simulated
@pytest.mark.oclgrind
@affordable
@given(data=st.data())
def test_a_norm_in_any_layout(shape, small_shares, data):
    size = data.draw(shapes(min_rank=1))
    axis = data.draw(some_axes(size, at_least=1))
    call, bound = (partial(x.layer_norm, axis=axis) for x in (tb, bounds))
    check_in_any_layouts(data, size, call, bound)


@pytest.mark.oclgrind
@affordable
@given(data=st.data())
def test_an_average_in_any_layout(shape, small_shares, data):
    size = data.draw(shapes(min_rank=3, room=1000).filter(lambda size: all(size[2:])))
    counts_pad = data.draw(st.booleans())
    how = data.draw(windows(size[2:], counts_pad)) | {"count_include_pad": counts_pad}
    call, bound = (partial(x.pool, "avg", **how) for x in (tb, bounds))
    check_in_any_layouts(data, size, call, bound)


def on_opencl(size, tag, dtype="f32", quant=None):
    x = tb.reorder(values(size, dtype, 0), tag, backend="reference")
    return tb.asarray(x, quant).to("opencl")


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    ("size", "tag", "cpu", "gpu", "sliced"),
    [
        ((3, 21), "ab", "along a row", "share a row", False),
        ((21, 3), "ba", "across the rows", "one term at a time", False),
        ((1, 333), "ab", "along a row", "share a row", True),
        ((5, 45), "ba", "across the rows", "share a row", True),
        ((18, 13), "Ab16a", "across the rows", "share a row", True),
    ],
    ids=str,
)
def test_softmax_in_place(shape, small_shares, size, tag, cpu, gpu, sliced):
    x = on_opencl(size, tag)
    allowed, plan = bounds.softmax(x.to("cpu")), tb.plan(tb.softmax, x, out=x)
    assert_admitted(allowed, plan.run().to("cpu"))
    assert {"cpu": cpu, "gpu": gpu}[shape] in plan.inner_loop
    assert ("slices" in plan.explain()) == sliced


@simulated
@pytest.mark.oclgrind
@pytest.mark.parametrize("tag", ["ab", "ba"])
def test_scales_and_post_ops_in_each_lane(shape, small_shares, tag):
    quant = tb.Quant(np.arange(1, 11) / 4, np.arange(10) % 3, block=(4, 20))
    x, weight = on_opencl((18, 23), tag, "u4", quant).to("cpu"), values((23,), "f32", 1)
    post_ops = [tb.Binary("add", values((18, 1), "bf16", 2)), tb.Eltwise("relu")]
    how = {"post_ops": post_ops, "dtype": "s8", "quant": tb.Quant(0.5)}
    y = tb.rms_norm(x, weight, **how, backend="opencl")
    assert_admitted(bounds.rms_norm(x, weight), y, lambda v: chained(v, post_ops))


@pytest.mark.oclgrind
def test_four_bits_in_place(shape):
    x = on_opencl((3, 7), "ab", "s4", tb.Quant(0.25))
    allowed = bounds.layer_norm(x.to("cpu"))
    assert_admitted(allowed, tb.layer_norm(x, out=x).to("cpu"))


@pytest.mark.oclgrind
@pytest.mark.parametrize("axis", [0, 1])
def test_integers_in_slices(shape, small_shares, axis):
    x = values((7, 37)[:: 2 * axis - 1], "s32", 0, wild=True)
    plan = tb.plan(tb.reduce, "sum", tb.asarray(x).to("opencl"), axis)
    assert_same_bits(plan.run().to("cpu"), x.sum(axis, dtype="i4"))
    assert "slices" in plan.explain()


@pytest.mark.parametrize("shape", ["gpu"], indirect=True)
@pytest.mark.parametrize(("size", "tag", "axis"), LONG_ROWS)
@pytest.mark.parametrize("op", ["softmax", "layer_norm"])
def test_long_rows_in_the_shape_for_a_gpu(shape, size, tag, axis, op):
    x = long_rows(size, tag)
    y = getattr(tb, op)(x, axis=axis, backend="opencl")
    assert_admitted(getattr(bounds, op)(x, axis=axis), y)
