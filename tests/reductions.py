"""What the tests of reduce, softmax, the norms and pooling share: strategies, and a
check of one call in guarded memory against its bound."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import tilebook as tb
import tilebook_reference as ref
from tests.arithmetic import chained
from tests.cases import Operand, broadcast_from
from tests.support import THOROUGH, TYPES, Memory, assert_same_bits, random_values
from tilebook.testing._quant_strategies import quant_cases, seeds
from tilebook.testing._strategies import blocked, readable, writable

# Written out again, so that a slip in the library's own table cannot hide.
ARITHMETIC_TYPES = ("f32", "f16", "bf16", "f8_e4m3", "f8_e5m2", "f4_e2m1")
ARITHMETIC_TYPES += ("s32", "s8", "u8", "s4", "u4")


class Variant(NamedTuple):
    """All that a back end may compile in. Layouts, axes and sizes are drawn."""

    op: str
    src: str = "f32"
    dst: str = "f32"
    extras: str = ""  # any of: scales, post_ops, affine

    def __str__(self):
        return " ".join(self).strip()


def any_variant(ops):
    types = st.sampled_from(ARITHMETIC_TYPES)
    extras = st.sets(st.sampled_from(("scales", "post_ops", "affine"))).map(sorted)
    return st.builds(Variant, st.sampled_from(ops), types, types, extras.map(" ".join))


def for_all(test, examples=12):
    """Run `test(data)`. The variants that a test names bound what it compiles."""
    few = {} if THOROUGH else {"max_examples": examples}
    settings(**few)(given(st.data())(test))()


@st.composite
def some_axes(draw, shape, at_least=0):
    """In any order, and counted from either end."""
    rank = len(shape)
    count = draw(st.sampled_from([n for n in (1, 1, 2, rank, 0) if at_least <= n]))
    chosen = draw(st.permutations(range(rank)))[:count]
    return tuple(axis - rank * draw(st.booleans()) for axis in chosen)


@st.composite
def windows(draw, sizes, wide_padding=False):
    """Pool's arguments for these spatial sizes. Every window has an element, unless
    `wide_padding`."""
    axes = []
    for size in sizes:
        taps = draw(st.sampled_from((2, 3, 1, 5, size)))
        dilation = draw(st.sampled_from([d for d in (1, 1, 2, 3) if d <= size]))
        reach = (taps - 1) * dilation + 1
        sides = st.integers(0, reach + 1 if wide_padding else reach - 1)
        before = draw(sides)
        after = max(draw(sides), reach - size - before)
        axes.append((taps, draw(st.integers(1, 3)), (before, after), dilation))
    names = "kernel_size", "stride", "padding", "dilation"
    return dict(zip(names, zip(*axes, strict=True), strict=True)) | {
        "ceil_mode": draw(st.booleans())
    }


def values(shape, dtype, seed, wild=False):
    """Of one size, with a mean that may be large, and perhaps a few that are not
    finite. `wild` ones are any patterns at all."""
    if wild:
        return random_values(shape, dtype, seed)
    rng = np.random.default_rng(seed)
    v = np.asarray(rng.normal(rng.choice([0, 0, 1, -50]), rng.choice([0.3, 20]), shape))
    if v.size and seed % 4 == 3:
        special = rng.choice([np.nan, np.inf, -np.inf, -np.inf], 2)
        v.flat[rng.integers(0, v.size, 2)] = special
    return ref.convert(v, TYPES[dtype])


@dataclass
class Drawn:
    """Draws the operands of one call, and then checks it."""

    data: st.DataObject
    variant: Variant
    backend: str

    def __post_init__(self):
        self.inputs, self.common = [], None

    def source(self, shape, wild=False):
        # Independent layouts would almost never give the loops that networks meet.
        self.common = self.data.draw(st.none() | blocked(shape))
        x = self.operand(shape, self.variant.src, self.common, wild)
        return tb.asarray(x, self._quant(shape, self.variant.src))

    def operand(self, shape, dtype="f32", format=None, wild=False):
        operand = Operand(shape, dtype, format or self.data.draw(readable(shape)))
        seed = self.data.draw(seeds())
        self.inputs.append(Memory(operand, values(shape, dtype, seed, wild)))
        return self.inputs[-1].tensor

    def check(self, call, allowed):
        """`call` takes out, post_ops and backend."""
        shape, dtype, draw = allowed.truth.shape, self.variant.dst, self.data.draw
        alike = self.common and len(self.common.order) == len(shape)
        format = self.common if alike else draw(writable(shape))
        y = Memory(Operand(shape, dtype, format), values(shape, dtype, 0))
        out = tb.asarray(y.tensor, self._quant(shape, dtype))
        old, post_ops = np.asarray(tb.dequantize(out, backend="reference")), []
        if "post_ops" in self.variant.extras:
            rhs = self.operand(draw(broadcast_from(shape)))
            post_ops = [tb.Binary("sub", rhs), tb.Eltwise("relu"), tb.Sum(0.5)]
        call(out=out, post_ops=post_ops, backend=self.backend)
        after = (lambda v: chained(v, post_ops, old=old)) if post_ops else None
        assert_admitted(allowed, out, after)
        y.assert_holds(y.values())
        for memory in self.inputs:
            memory.assert_untouched()

    def _quant(self, shape, dtype):
        if "scales" not in self.variant.extras:
            return None
        if THOROUGH or self.backend == "reference":
            return self.data.draw(quant_cases(shape, dtype)).quant
        # Any blocks, but always the same stages and types.
        case, rank = self.data.draw(quant_cases(shape, dtype, "f32", False)), len(shape)
        point = np.full((1,) * rank, 3 * (dtype == "u8"), np.int32)
        zero_points = {"zero_point": point, "zero_point_block": (None,) * rank}
        return replace(case, convention="onednn", saturate=False, **zero_points).quant


def assert_admitted(allowed, result, post_ops=None):
    wrong = ~allowed.admits(result, post_ops)
    assert not wrong.any(), (
        f"{wrong.sum()} of {wrong.size} are wrong, the first at "
        f"{np.argwhere(wrong)[0]}: stored {np.asarray(result)[wrong][:4]}, for "
        f"{allowed.truth[wrong][:4]} +- {allowed.error[wrong][:4]}"
    )


# Rows that need several levels of sums, and threads: shape, tag, axis.
LONG_ROWS = [
    ((300_007,), "a", 0),
    ((70_001, 5), "ab", 0),
    ((2, 20_003, 3), "aBc16b", 1),
    ((301, 1031), "ab", 1),
]


def long_rows(shape, tag):
    """All near 1.1, so that the errors of a running sum pile up."""
    x = np.random.default_rng(0).choice(np.array([1.1, 1.1, 1.1, 1.3], "f4"), shape)
    return tb.reorder(x, tag, backend="reference")


def assert_right_on_any_threads(call, allowed):
    """The test must restore the number of threads."""
    results = []
    for threads in (1, 2, 5):
        tb.set_num_threads(threads)
        results.append(call())
        assert_same_bits(results[-1], results[0])
    assert np.isfinite(allowed.error).all()
    assert_admitted(allowed, results[0])
