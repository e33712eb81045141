"""Random problems on every back end, in guarded memory, against the reference.

Types are parameters and not drawn, because each pair is compiled. Each width of element
is moved, and each way of converting is taken; test_conversion.py has the values.
"""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilebook as tb
import tilebook_reference as ref
from tests.cases import Operand, concats, reorders, shuffles
from tests.support import Memory, assert_same_bits, dtype_of, filled
from tilebook.testing._strategies import readable, shapes, writable

MOVES = ["f32", "u8", "bf16", "s4", "f64", "complex128", "S3"]
CONVERSIONS = [("f32", "s8"), ("u8", "f32"), ("f32", "u4"), ("s4", "f32")]


@pytest.mark.parametrize(("src", "dst"), [(t, t) for t in MOVES] + CONVERSIONS)
@given(data=st.data())
def test_reorder(backend, src, dst, data):
    case = data.draw(reorders(src, dst))
    (x, values), y = filled(case.src), Memory(case.dst)
    tb.reorder(x.tensor, out=y.tensor, backend=backend)
    y.assert_holds(ref.convert(values, dtype_of(dst)), any_nan=src != dst)
    x.assert_untouched()


@pytest.mark.parametrize(
    ("srcs", "dst"),
    [((t,), t) for t in ("f32", "u8", "s4", "S3")]
    + [(("f32", "u8", "s4"), "f32"), (("f32", "u4"), "u4")],
    ids=str,
)
@given(data=st.data())
def test_concat(backend, srcs, dst, data):
    case = data.draw(concats(srcs, dst))
    xs, values = zip(*(filled(s, i) for i, s in enumerate(case.srcs)), strict=True)
    y, tensors = Memory(case.dst), [x.tensor for x in xs]
    tb.concat(tensors, case.axis, dtype=dst, out=y.tensor, backend=backend)
    y.assert_holds(ref.concat(values, case.axis, dtype_of(dst)))
    for x in xs:
        x.assert_untouched()


@pytest.mark.parametrize("dtype", ["f32", "u8", "s4", "S3"])
@given(data=st.data())
def test_shuffle_and_back(backend, dtype, data):
    case = data.draw(shuffles(dtype))
    (x, values), y, z = filled(case.src), Memory(case.dst), Memory(case.dst)
    how = {"axis": case.axis, "groups": case.groups, "backend": backend}
    tb.shuffle(x.tensor, out=y.tensor, **how)
    y.assert_holds(ref.shuffle(values, case.groups, case.axis))
    x.assert_untouched()
    tb.shuffle(y.tensor, out=z.tensor, backward=True, **how)
    z.assert_holds(values)


@pytest.mark.parametrize("dtype", ["f32", "s4"])
@given(data=st.data())
def test_results_without_out(backend, dtype, data):
    case = data.draw(shuffles(dtype))
    x, values = filled(case.src)
    results = [
        (tb.reorder(x.tensor, backend=backend), values),
        (
            tb.concat([x.tensor, values], case.axis, backend=backend),
            ref.concat([values, values], case.axis),
        ),
        (
            tb.shuffle(x.tensor, case.axis, groups=case.groups, backend=backend),
            ref.shuffle(values, case.groups, case.axis),
        ),
    ]
    for result, expected in results:
        assert_same_bits(result, expected)
        assert result.layout.span == np.prod(result.layout.padded_shape)
        assert not np.shares_memory(result.data, x.raw)


def overlapping(src, dst):
    """An input and an output in one buffer, and the input's values."""
    (x, _), y = filled(src), Memory(dst)
    raw = np.concatenate([x.raw, y.raw])
    x.rebind(raw), y.rebind(raw)
    return x, y, x.values()


@pytest.mark.parametrize("dtype", ["f32", "s4"])
@given(data=st.data())
def test_reorder_over_its_input(backend, dtype, data):
    shape = data.draw(shapes())
    src = Operand(shape, dtype, data.draw(readable(shape)))
    x, y, values = overlapping(src, replace(src, format=data.draw(writable(shape))))
    tb.reorder(x.tensor, out=y.tensor, backend=backend)
    y.assert_holds(values)


@given(case=concats(["f32"], "f32"), data=st.data())
def test_concat_over_one_of_its_inputs(backend, case, data):
    xs = [filled(s, i)[0] for i, s in enumerate(case.srcs)]
    which = data.draw(st.integers(0, len(xs) - 1))
    xs[which], y, _ = overlapping(case.srcs[which], case.dst)
    expected = ref.concat([x.values() for x in xs], case.axis)
    tb.concat([x.tensor for x in xs], case.axis, out=y.tensor, backend=backend)
    y.assert_holds(expected)


@given(case=shuffles("f32"))
def test_shuffle_over_its_input(backend, case):
    x, y, values = overlapping(case.src, case.dst)
    tb.shuffle(x.tensor, case.axis, groups=case.groups, out=y.tensor, backend=backend)
    y.assert_holds(ref.shuffle(values, case.groups, case.axis))


def test_a_widening_conversion_over_its_input(backend):
    y = np.zeros(1000, np.float32)
    x = y.view(np.uint8)[:1000]
    x[:] = np.arange(1000) % 251
    tb.reorder(x, out=y, backend=backend)
    assert y.tolist() == [i % 251 for i in range(1000)]


@pytest.mark.parametrize(
    "dtype",
    ["complex64", "datetime64[s]", "U2", "V5", ">f4", [("a", "u1"), ("b", "<f8")]],
    ids=str,
)
def test_any_plain_type_moves_unchanged(backend, dtype):
    dtype = np.dtype(dtype)
    x = np.arange(18 * dtype.itemsize).astype(np.uint8).view(dtype).reshape(3, 6)
    t = tb.reorder(x[::-1], "Ba4b", backend=backend)
    assert_same_bits(t, x[::-1])
    assert_same_bits(tb.concat([t, x], 1, backend=backend), ref.concat([x[::-1], x], 1))
    assert_same_bits(tb.shuffle(x, groups=2, backend=backend), ref.shuffle(x, 2))


def test_twelve_axes(backend):
    x = np.arange(2**11 * 3, dtype=np.float32).reshape(*[2] * 11, 3)
    order, blocks = range(11, -1, -1), [(11, 2), (0, 2)]
    y = tb.reorder(x, "LkjihgfedcbA2l2a", backend=backend)
    assert_same_bits(y.data, ref.block(x, order, blocks))
