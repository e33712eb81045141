"""Tensors in guarded memory, values worth testing, and comparison bit for bit."""

import os
from math import prod

import ml_dtypes
import numpy as np

import tilebook as tb
import tilebook_reference as ref
from tilebook.testing._strategies import Blocked

IN_CI = os.environ.get("CI") == "true"
THOROUGH = os.environ.get("TILEBOOK_TESTS") == "thorough"

# Written out again, so that a slip in the library's own table cannot hide.
FLOATS = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8_e4m3": ml_dtypes.float8_e4m3fn,
    "f8_e5m2": ml_dtypes.float8_e5m2,
    "f4_e2m1": ml_dtypes.float4_e2m1fn,
    "e8m0": ml_dtypes.float8_e8m0fnu,
}
INTEGERS = {
    "s4": ml_dtypes.int4,
    "u4": ml_dtypes.uint4,
    **{f"s{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
TYPES = {k: np.dtype(v) for k, v in {**FLOATS, **INTEGERS, "bool": bool}.items()}

GUARD = 64  # elements on each side of a tensor


def dtype_of(name):
    return TYPES[name] if name in TYPES else np.dtype(name)


def is_four_bit(dtype):
    return dtype in (TYPES["s4"], TYPES["u4"], TYPES["f4_e2m1"])


def from_bytes(raw, dtype):
    """One value for each `itemsize` bytes, without the bits that the type lacks."""
    mask = 0x0F if is_four_bit(dtype) else 0x01 if dtype == np.bool_ else 0xFF
    return (raw & np.uint8(mask)).view(dtype)


def random_values(shape, name, seed=0):
    """Half arbitrary bit patterns, half numbers that survive a narrowing conversion."""
    rng, dtype, count = np.random.default_rng(seed), dtype_of(name), prod(shape)
    values = from_bytes(rng.integers(0, 256, count * dtype.itemsize, np.uint8), dtype)
    if name in TYPES:
        modest = rng.integers(-8, 9, count) / 2 * rng.choice([1, 1, 7, 29], count)
        chosen = rng.random(count) < 0.5
        values[chosen] = ref.convert(modest, dtype)[chosen]
    return values.reshape(shape)


def edge_values(name):
    """Every pattern of a type of up to 16 bits; limits and ties of the wider ones."""
    dtype = TYPES[name]
    if dtype.itemsize <= 2:
        patterns = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}")
        return from_bytes(patterns.view(np.uint8), dtype)
    if name in INTEGERS:
        # Near 2**p + 2**q lie the ties of every float, and the double roundings.
        sums = {2**p + 2**q // 2 for p in range(65) for q in range(p + 1)}
        near = {s * n + d for n in sums for s in (1, -1) for d in range(-2, 3)}
        info = np.iinfo(dtype)
        return np.array(sorted(n for n in near if info.min <= n <= info.max), dtype)
    with np.errstate(all="ignore"):
        points = [np.arange(-600, 600) / 2, edge_values("s64"), [65535.5, 32767.5]]
        points += [[2.0**31 - 0.5, 2.0**32 - 0.5, 2.0**64, 2.0**-150, 1e-300, 1e300]]
        points += [2.0 ** np.arange(-149, -124), [np.finfo(np.float32).max, np.inf]]
        for narrow in ("f16", "bf16", "f8_e4m3", "f8_e5m2", "f4_e2m1", "e8m0"):
            grid = np.unique(np.abs(edge_values(narrow).astype(np.float64)))
            grid = grid[np.isfinite(grid)]
            grid = np.append(grid, [2 * grid[-1] - grid[-2], 2 * grid[-1]])
            points += [grid, (grid[1:] + grid[:-1]) / 2]
        x = np.unique(np.abs(np.concatenate(points).astype(dtype)))
        x = np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, 0)])
        # NaNs whose payload is one low bit, or all bits, are the ones that get lost.
        bits = np.array([np.inf], dtype).view(f"u{dtype.itemsize}")
        nans = np.concatenate([bits + 1, ~(bits * 0) >> 1]).view(dtype)
        x = np.concatenate([x, nans, np.array([np.nan], dtype)])
        return np.concatenate([x, -x])


def assert_same_bits(actual, expected, *, any_nan=False):
    """`any_nan` lets one NaN stand for another, as it may after a conversion."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    actual, expected = actual.flatten(), expected.flatten()
    width = actual.dtype.itemsize
    a, e = (x.view(np.uint8).reshape(-1, width) for x in (actual, expected))
    wrong = (a != e).any(axis=1)
    if any_nan and actual.dtype in map(np.dtype, FLOATS.values()):
        with np.errstate(invalid="ignore"):
            wrong &= ~(np.isnan(actual) & np.isnan(expected))
    at = np.flatnonzero(wrong)
    assert not at.size, f"{at.size} of {wrong.size} differ: " + "; ".join(
        f"[{i}] is {a[i].tobytes().hex()}, not {e[i].tobytes().hex()}" for i in at[:8]
    )


class Memory:
    """A tensor with guard elements around it, and its own idea of where things are.

    All that is not a value (guards, gaps, padding) starts as bytes of 0xFF, which is
    NaN in every float type that has one.
    """

    def __init__(self, operand, values=None):
        self.operand, self.dtype = operand, dtype_of(operand.dtype)
        self.places, self.span = _places(operand)
        self._count = 2 * GUARD + self.span + self.span % 2
        ones = np.uint8(0x0F if is_four_bit(self.dtype) else 0xFF)
        cells = np.full(self._count * self.dtype.itemsize, ones).view(self.dtype)
        if values is not None:
            cells[GUARD + self.places] = values
        self.raw = ref.pack(cells) if is_four_bit(self.dtype) else cells.view(np.uint8)
        self.rebind(self.raw)

    def rebind(self, raw):
        """Move to the start of the bytes `raw`, and take what they hold as given."""
        self.raw = raw[: len(self.raw)]
        self._start = self.cells().copy()
        self.tensor = self._wrap(self.raw[GUARD * len(self.raw) // self._count :])

    def _wrap(self, raw):
        shape, format = self.operand.shape, self.operand.format
        if isinstance(format, Blocked):
            return tb.from_buffer(raw, tb.Layout(shape, format.tag), self.dtype)
        # Indexing is the one way to start a view in the middle of a byte.
        pair = tb.Layout.from_strides((2, *shape), (format.skip, *format.strides))
        return tb.from_buffer(raw, pair, self.dtype)[1]

    def cells(self):
        """The whole buffer, guards included, one element a cell."""
        if is_four_bit(self.dtype):
            return ref.unpack(self.raw, self._count, self.dtype)
        return self.raw.view(self.dtype)

    def values(self):
        """A copy of the values, in logical order."""
        return self.cells()[GUARD + self.places.ravel()].reshape(self.places.shape)

    def assert_untouched(self):
        assert_same_bits(self.cells(), self._start)

    def assert_holds(self, values, *, any_nan=False):
        """The values are in place, the padding is zero, and nothing else changed."""
        cells, expected = self.cells().copy(), self._start.copy()
        assert_same_bits(self.values(), values, any_nan=any_nan)
        if isinstance(self.operand.format, Blocked):
            expected[GUARD : GUARD + self.span] = np.zeros((), self.dtype)
        at = GUARD + self.places.ravel()
        expected[at] = cells[at]
        assert_same_bits(cells, expected)


def spec(memory):
    """What a problem knows of a `Memory`'s tensor."""
    return memory.tensor._kind.spec


def _places(operand):
    """The offset of every element, and the length of the buffer that they need."""
    shape, format = operand.shape, operand.format
    if isinstance(format, Blocked):
        span = ref.block(np.zeros(shape, bool), format.order, format.blocks).size
        return ref.unblock(np.arange(span), shape, format.order, format.blocks), span
    places = np.zeros(shape, np.int64)
    for index, stride in zip(np.indices(shape), format.strides, strict=True):
        places += index * stride
    places += format.skip - places.min(initial=0)
    return places, int(places.max(initial=0)) + 1


def filled(operand, seed=0):
    """A `Memory` of random values, and those values; broadcast axes repeat them."""
    memory = Memory(operand, random_values(operand.shape, operand.dtype, seed))
    return memory, memory.values()


def poisoned(shape, tag, dtype="f32", values=None):
    """A tensor whose buffer is all 0xFF, but for `values` if they are given."""
    layout, dtype = tb.Layout(shape, tag), dtype_of(dtype)
    raw = np.full(layout.span * dtype.itemsize, 0xFF, np.uint8)
    if values is not None:
        places = [layout.offset(index) for index in np.ndindex(*shape)]
        raw.view(dtype)[places] = np.ravel(values)
    return tb.from_buffer(raw, layout, dtype)
