"""Random problems against the real oneDNN, whole buffers bit for bit.

oneDNN refuses some valid problems. A refusal leaves a case without an oracle, so each
test insists that most of its cases were compared.
"""

from collections import Counter
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilebook as tb
import tilebook_reference as ref
from tests.cases import concats, reorders, shuffles
from tests.support import TYPES, Memory, assert_same_bits, edge_values
from tilebook.testing._strategies import Blocked, blocked, strided

# oneDNN has no 0-d tensors, and no negative or zero strides.
DENSE = {"inputs": blocked, "outputs": blocked, "degenerate": False}


def forwards(shape):
    return blocked(shape) | strided(shape).map(
        lambda view: type(view)(tuple(map(abs, view.strides)))
    )


def source(onednn, operand, seed=0):
    """The same values for both libraries: ties and overflow, but no NaN and no -0."""
    halves = np.random.default_rng(seed).integers(-600, 600, operand.shape)
    values = ref.convert(halves / 2, TYPES[operand.dtype])
    format = operand.format
    if isinstance(format, Blocked):  # oneDNN needs zeros in the padding; we get NaN
        buffer, layout = ref.block(values, format.order, format.blocks), format.tag
        if not format.blocks and not values.size:  # see described_alike
            layout = tb.Layout(operand.shape, layout).strides
    else:  # it also wants a whole stride after the last element
        buffer = np.tile(Memory(operand, values).tensor.data, 4)
        layout = format.strides
    theirs = onednn.Memory(operand.shape, operand.dtype, layout, buffer)
    return Memory(operand, values).tensor, theirs


def destination(onednn, operand):
    theirs = onednn.Memory(operand.shape, operand.dtype, operand.format.tag)
    return Memory(operand).tensor, theirs


def assert_same_buffer(ours, theirs):
    assert_same_bits(ours.data, theirs.data.view(ours.dtype))


def assert_same_copy(onednn, xs, axis, ours, theirs):
    """As `assert_same_buffer`, but for one fault of oneDNN 3.13.

    Between equal padded layouts its `jit_direct_copy` can stop early: 2x8 in `Ba3b`,
    from u8 to f32, loses its last element. If the reference shows that it left elements
    of such a copy unwritten, the case has no oracle.
    """
    padded = [x.layout for x in xs if x.layout.padded_shape != x.shape]
    if any(layout.inner_blocks == ours.layout.inner_blocks for layout in padded):
        right = tb.concat(
            xs, axis, layout=ours.layout, dtype=ours.dtype, backend="reference"
        ).data
        got = theirs.data.view(ours.dtype)
        if (got != right).any() and not got[got != right].any():
            assert_same_bits(ours.data, right)
            raise onednn.Unimplemented("it left elements unwritten")
    assert_same_buffer(ours, theirs)


def described_alike(xs, their_xs):
    """oneDNN's parser of tags gives an empty tensor strides of 0; its enums do not.

    The choices that concat makes from such strides are no oracle for ours.
    """
    pairs = zip(xs, their_xs, strict=True)
    return all(x.layout.span or x.layout.strides == y.strides for x, y in pairs)


def compare(onednn, cases, check):
    tally = Counter()

    @given(cases)
    def run(case):
        try:
            check(case)
        except onednn.Unimplemented:
            tally["refused"] += 1
        else:
            tally["compared"] += 1

    run()
    assert tally["compared"] > 3 * tally["refused"], tally


@pytest.mark.parametrize(
    ("src", "dst"),
    [("f32", "f32"), ("u8", "u8"), ("bf16", "bf16"), ("f32", "s8"), ("u8", "f32")],
)
def test_reorder(onednn, fast_backend, src, dst):
    def check(case):
        (x, their_x), (y, their_y) = (
            source(onednn, case.src),
            destination(onednn, case.dst),
        )
        onednn.reorder(their_x, their_y).run()
        tb.reorder(x, out=y, backend=fast_backend)
        assert_same_copy(onednn, [x], 0, y, their_y)

    compare(onednn, reorders(src, dst, forwards, blocked, degenerate=False), check)


@pytest.mark.parametrize(("src", "dst"), [("f32", "f32"), ("u8", "u8"), ("u8", "f32")])
def test_concat(onednn, fast_backend, src, dst):
    def check(case):
        sources = [source(onednn, s, seed) for seed, s in enumerate(case.srcs)]
        xs, their_xs = zip(*sources, strict=True)
        y, their_y = destination(onednn, case.dst)
        theirs = onednn.concat(their_xs, case.axis, their_y)
        ours = tb.plan(tb.concat, xs, case.axis, dtype=dst, out=y, backend=fast_backend)
        assert_same_copy(onednn, xs, case.axis, ours.run(), theirs.run())
        if described_alike(xs, their_xs):
            assert ours.impl.endswith(":simple") == theirs.impl.startswith("simple")

    cases = concats([src], dst, **DENSE).filter(lambda case: prod(case.dst.shape))
    compare(onednn, cases, check)


def test_default_layout_of_concat(onednn):
    def check(case):
        xs, their_xs = zip(*(source(onednn, s) for s in case.srcs), strict=True)
        if not described_alike(xs, their_xs):
            raise onednn.Unimplemented("an empty input has other strides")
        theirs = onednn.concat(their_xs, case.axis).run()
        ours = tb.concat(xs, case.axis)
        assert ours.layout.strides == theirs.strides
        assert_same_copy(onednn, xs, case.axis, ours, theirs)

    cases = concats(["f32"], "f32", **DENSE).filter(lambda case: prod(case.dst.shape))
    compare(onednn, cases, check)


@pytest.mark.parametrize("dtype", ["f32", "u8"])
def test_shuffle(onednn, fast_backend, dtype):
    def check(drawn):
        case, backward = drawn
        # oneDNN's shuffle keeps the layout.
        (x, their_x), (y, their_y) = (
            source(onednn, case.src),
            destination(onednn, case.src),
        )
        size = x.shape[case.axis] // case.groups
        onednn.shuffle(their_x, their_y, case.axis, size, backward).run()
        tb.shuffle(
            x,
            case.axis,
            group_size=size,
            backward=backward,
            out=y,
            backend=fast_backend,
        )
        assert_same_buffer(y, their_y)

    compare(onednn, st.tuples(shuffles(dtype, **DENSE), st.booleans()), check)


@pytest.mark.parametrize(
    "dst", ["f16", "bf16", "f8_e4m3", "f8_e5m2", "s32", "s8", "u8", "s4", "u4"]
)
def test_conversion_where_the_rules_agree(onednn, fast_backend, dst):
    x = edge_values("f32")
    with np.errstate(all="ignore"):
        # oneDNN flushes subnormals, stops short of 2**31, and has its own NaN and -0.
        x = x[(np.abs(x) >= 2.0**-126) & (np.abs(x) < 2.0**31)]
        if dst.startswith("f8"):  # it rounds to f16 first
            x = x[x.astype(np.float16) == x]
    x = x[: x.size // 2 * 2]
    theirs = onednn.Memory(x.shape, dst, "a")
    onednn.reorder(onednn.Memory(x.shape, "f32", "a", x), theirs).run()
    ours = tb.reorder(x, dtype=dst, backend=fast_backend).data
    assert_same_bits(ours, theirs.data.view(ours.dtype), any_nan=True)
