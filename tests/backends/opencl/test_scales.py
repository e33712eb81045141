"""Finding and applying scales, in both shapes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilebook as tb
import tilebook_reference as ref
from tests.arithmetic import quarters
from tests.cases import Operand, concats, shuffles
from tests.support import (
    THOROUGH,
    TYPES,
    Memory,
    assert_same_bits,
    edge_values,
    filled,
    spec,
)
from tilebook.api.tensor import bind
from tilebook.problems.scales import describe
from tilebook.testing._strategies import Blocked, readable, shapes

pytest.importorskip("pyopencl")

from tests.backends.opencl.guarded import on_device
from tests.backends.opencl.simulation import REPORTS, affordable, assume_affordable
from tilebook.backends.opencl import allocate, scales
from tilebook.backends.opencl.nest import moves

pytestmark = pytest.mark.usefixtures("opencl")


def check_scales(x, block, stored, symmetric, scale_type="f32"):
    how = TYPES[stored], symmetric, TYPES[scale_type]
    problem = describe((spec(x),), None, block, *how)
    scale, zero_point = ref.find_scales(x.values(), how[0], block, *how[1:])
    finite, (implementation,) = np.isfinite(scale.astype("f4")), scales.IMPLEMENTATIONS
    kernel = implementation.build(problem)
    found = [bind(each, allocate(each.nbytes)) for each in problem.results]
    with on_device(x) as (source,):
        kernel([t._buffer for t in (found[0], source, *found[1:])], ())
    assert (np.isfinite(np.asarray(found[0]).astype("f4")) == finite).all()
    for table, expected in zip(found, (scale, zero_point), strict=False):
        assert_same_bits(np.asarray(table)[finite], expected[finite])


def plain(values):
    format = Blocked(tuple(range(values.ndim)))
    return Memory(Operand(values.shape, "f32", format), values)


@pytest.mark.oclgrind
@affordable
@given(data=st.data())
def test_any_layout_and_block(shape, small_shares, data):
    size = data.draw(shapes(room=600))
    block = tuple(data.draw(st.sampled_from((None, 1, 2, 3, 16))) for _ in size)
    x = Memory(Operand(size, "f32", data.draw(readable(size))), quarters(size))
    assume_affordable(x.values().size)
    check_scales(x, block, "u4", symmetric=False)


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    "block", [(None, None), (1, 32), (1, 35), (None, 1), (4, 1)], ids=str
)
def test_blocks_that_many_work_groups_share(shape, small_shares, block):
    values = np.random.default_rng(0).normal(size=(9, 70)).astype("f4")
    check_scales(plain(values), block, "s8", symmetric=False)


@pytest.mark.parametrize(
    ("stored", "symmetric", "scale_type"),
    [
        ("s8", False, "f32"),
        ("f8_e4m3", True, "f32"),
        ("u8", False, "f16"),
        ("s4", True, "bf16"),
        ("f4_e2m1", True, "e8m0"),
        ("s4", False, "e8m0"),
    ],
)
def test_ranges_at_the_edges_of_f32(stored, symmetric, scale_type):
    edges = edge_values("f32")
    ends = np.stack([edges, np.random.default_rng(0).permutation(edges), -edges], 1)
    values = np.concatenate([ends[:, :2], ends[:, ::2]])
    check_scales(plain(values), (1, None), stored, symmetric, scale_type)


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    ("dtype", "options", "tag"),
    [
        ("u4", {"block": (1, 32), "convention": "onnx"}, "ab"),
        ("f8_e4m3", {"axis": 0}, "ba"),
    ],
    ids=str,
)
def test_there_and_back(shape, dtype, options, tag, monkeypatch):
    monkeypatch.setattr(moves, "MIN_TILED", 400)
    x = quarters((8, 70))
    expected = tb.quantize(x, dtype, layout=tag, backend="reference", **options)
    y = tb.quantize(tb.asarray(x).to("opencl"), dtype, layout=tag, **options)
    assert_same_bits(y, expected)
    assert y.quant == expected.quant
    assert_same_bits(tb.dequantize(y), tb.dequantize(expected, backend="reference"))


@st.composite
def quants(draw, size):
    block = tuple(draw(st.sampled_from((None, 1, 2, 5, 16))) for _ in size)
    count = tb.Granularity(size, block=block).count
    rng = np.random.default_rng(count)
    scale, zero_point = rng.uniform(0.5, 2, count), rng.integers(1, 8, count)
    return tb.Quant(scale, zero_point, block=block)


@pytest.mark.oclgrind
@pytest.mark.skipif(not (REPORTS or THOROUGH), reason="it runs under Oclgrind")
@pytest.mark.parametrize("primitive", ["concat", "shuffle"])
@affordable
@given(data=st.data())
def test_requantizing_on_the_way(shape, primitive, data):
    if primitive == "concat":
        case = data.draw(concats(["s8"], "u4", degenerate=False))
        operands, options = case.srcs, {}
    else:
        case = data.draw(shuffles("s8", degenerate=False))
        operands, options = [case.src], {"groups": case.groups}
    y, expected = Memory(case.dst), Memory(case.dst)
    assume_affordable(y.span)
    xs = [filled(operand, seed)[0] for seed, operand in enumerate(operands)]
    each = [data.draw(quants(m.operand.shape)) for m in (y, *xs)]

    def run(tensors, backend):
        out, *inputs = map(tb.asarray, tensors, each)
        first = inputs if primitive == "concat" else inputs[0]
        getattr(tb, primitive)(first, case.axis, out=out, backend=backend, **options)

    run([m.tensor for m in (expected, *xs)], "reference")
    with on_device(y, *xs) as tensors:
        run(tensors, "opencl")
    y.assert_holds(expected.values())
