"""Vectors of any length, as LLVM IR. LLVM fits them to AVX2, AVX-512 or NEON.

This code runs while a kernel is compiled: `a + b` emits an addition.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from tilebook.simd._emit.llvm import I32, I64, call_llvm

LANE_BITS = 128  # x86 shuffles cheaply only within each 128 bits of a register


def _operator(on_integers: str, on_floats: str = "") -> Callable[["Vec", Any], "Vec"]:
    def apply(x: "Vec", y: Any) -> "Vec":
        name = on_floats if x.is_float else on_integers
        return x.emit(name, x.value, x.like(y).value)

    return apply


def _comparison(symbol: str) -> Callable[["Vec", Any], "Vec"]:
    def apply(x: "Vec", y: Any) -> "Vec":
        name = "fcmp_ordered" if x.is_float else "icmp_signed"
        return x.emit(name, symbol, x.value, x.like(y).value)

    return apply


class Vec:
    """Lanes of one type. Integers compare as signed; a comparison with NaN is false."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value
        self.lanes: int = value.type.count
        self.element = value.type.element
        self.is_float = not isinstance(self.element, ir.IntType)

    __add__, __sub__ = _operator("add", "fadd"), _operator("sub", "fsub")
    __mul__, __truediv__ = _operator("mul", "fmul"), _operator("sdiv", "fdiv")
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")
    shift_right_signed = _operator("ashr")
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    equals = _comparison("==")

    def __neg__(self) -> "Vec":
        return self.emit("fneg" if self.is_float else "neg", self.value)

    def __invert__(self) -> "Vec":
        return self.emit("not_", self.value)

    def emit(self, instruction: str, *operands: Any) -> "Vec":
        return Vec(self.builder, getattr(self.builder, instruction)(*operands))

    def like(self, x: Any) -> "Vec":
        """`x` itself if it is a vector; else the number in every lane."""
        if isinstance(x, Vec):
            return x
        number = float(x) if self.is_float else x
        return Vec(self.builder, self.value.type([number] * self.lanes))

    def where(self, condition: "Vec", other: Any) -> "Vec":
        """These lanes, with `other` in place of those where the condition holds."""
        return self.emit("select", condition.value, self.like(other).value, self.value)

    def at_least(self, low: Any) -> "Vec":
        """NaN gives `low`."""
        return self.like(low).where(self > low, self)

    def at_most(self, high: Any) -> "Vec":
        return self.like(high).where(self < high, self)

    def maximum(self, other: Any) -> "Vec":
        """NaN on either side gives NaN."""
        larger = self.at_least(other)
        return larger.where(self.is_nan(), self) if self.is_float else larger

    def minimum(self, other: Any) -> "Vec":
        smaller = self.at_most(other)
        return smaller.where(self.is_nan(), self) if self.is_float else smaller

    def clip(self, low: Any, high: Any) -> "Vec":
        """NaN stays NaN."""
        raised = self.where(self < low, low)
        return raised.where(raised > high, high)

    def is_nan(self) -> "Vec":
        return self.emit("fcmp_unordered", "uno", self.value, self.value)

    def cast(self, instruction: str, element: Any) -> "Vec":
        return self.emit(instruction, self.value, ir.VectorType(element, self.lanes))

    def resize(self, bits: int, signed: bool = False) -> "Vec":
        """Integers of another width: extended, or cut to their low bits."""
        extend = "sext" if signed else "zext"
        return self.cast(
            "trunc" if bits < self.element.width else extend, ir.IntType(bits)
        )

    def regrouped(self, bits: int) -> "Vec":
        """The same bits, as integers of another width."""
        lanes = self.lanes * self.element.width // bits
        return self.emit("bitcast", self.value, ir.VectorType(ir.IntType(bits), lanes))

    def apply(self, function: str, *others: Any) -> "Vec":
        """One of LLVM's functions of floats, such as rint."""
        name = f"llvm.{function}.v{self.lanes}{self.element.intrinsic_name}"
        values = (self.like(x).value for x in (self, *others))
        return Vec(
            self.builder, call_llvm(self.builder, name, self.value.type, *values)
        )

    def mul_add(self, factor: Any, addend: Any) -> "Vec":
        """Rounds once where the CPU has a fused multiply-add, and twice elsewhere."""
        return self.apply("fmuladd", factor, addend)

    def pick(self, lanes: Iterable[int], other: "Vec | None" = None) -> "Vec":
        """These lanes of this vector followed by `other`, or by zeros."""
        indices = list(lanes)
        mask = ir.VectorType(I32, len(indices))(indices)
        return self.emit(
            "shuffle_vector", self.value, (other or self.like(0)).value, mask
        )

    def split(self, lanes: int) -> list["Vec"]:
        """In pieces of this many lanes, which divides their number."""
        return [self.pick(range(k, k + lanes)) for k in range(0, self.lanes, lanes)]

    def fold(self, combine: Callable[["Vec", "Vec"], "Vec"]) -> "Vec":
        """One lane from all: the low half meets the high half, again and again."""
        x = self
        while half := x.lanes // 2:
            both = combine(x.pick(range(half)), x.pick(range(half, 2 * half)))
            x = join([both, x.pick([2 * half])]) if x.lanes % 2 else both
        return x

    def extended(self, lanes: int) -> "Vec":
        """Followed by lanes that hold anything, so that they cost nothing."""
        anything = Vec(self.builder, self.value.type(ir.Undefined))
        return self.pick((min(k, self.lanes) for k in range(lanes)), anything)


class Variable:
    """A vector that changes from one turn of a loop to the next: it gets a register."""

    def __init__(self, first: Vec) -> None:
        self.builder = first.builder
        self.cell = cgutils.alloca_once_value(first.builder, first.value)

    def get(self) -> Vec:
        return Vec(self.builder, self.builder.load(self.cell))

    def set(self, x: Vec) -> None:
        self.builder.store(x.value, self.cell)


def zeros(builder: Any, bits: int, lanes: int) -> Vec:
    return Vec(builder, ir.VectorType(ir.IntType(max(bits, 8)), lanes)(None))


def splat(builder: Any, value: Any, lanes: int) -> Vec:
    """A scalar in every lane."""
    one = builder.insert_element(ir.VectorType(value.type, 1)(None), value, I32(0))
    return Vec(builder, one).pick([0] * lanes)


def load(builder: Any, address: Any, bits: int, lanes: int) -> Vec:
    """Neighbours in memory, as unsigned words. Four-bit values get a byte each."""
    if bits == 4:
        pairs = load(builder, address, 8, lanes // 2)
        return (pairs & 15).pick(
            _zipped(pairs.lanes, pairs.lanes, 0, lanes), pairs >> 4
        )
    kind = ir.VectorType(ir.IntType(bits), lanes)
    return Vec(
        builder, builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)
    )


def store(x: Vec, address: Any, bits: int, stream: bool = False) -> None:
    """A streaming store bypasses the cache; its address must be a multiple of 16."""
    builder = x.builder
    if bits == 4:
        x = x.pick(range(0, x.lanes, 2)) & 15 | x.pick(range(1, x.lanes, 2)) << 4
    pointer = builder.inttoptr(address, x.value.type.as_pointer())
    written = builder.store(x.value, pointer, align=16 if stream else 1)
    if stream:
        written.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))


def load_one(builder: Any, buffer: Any, offset: Any, bits: int) -> Vec:
    """The element at any offset of a buffer, as one lane."""
    address, shift = _place(builder, buffer, offset, bits)
    x = load(builder, address, max(bits, 8), 1)
    return x >> shift & 15 if bits == 4 else x


def store_one(x: Vec, buffer: Any, offset: Any, bits: int) -> None:
    """A four-bit value leaves the other half of its byte as it was."""
    address, shift = _place(x.builder, buffer, offset, bits)
    if bits == 4:
        x = load(x.builder, address, 8, 1) & x.like(0xF0) >> shift | (x & 15) << shift
    store(x, address, max(bits, 8))


def _place(builder: Any, buffer: Any, offset: Any, bits: int) -> tuple[Any, Vec]:
    bit = builder.mul(offset, I64(bits))
    shift = Vec(builder, builder.bitcast(bit, ir.VectorType(I64, 1))).resize(8) & 7
    return builder.add(buffer, builder.lshr(bit, I64(3))), shift


def join(parts: Sequence[Vec]) -> Vec:
    """One vector after another."""
    if len(parts) == 1:
        return parts[0]
    half = (len(parts) + 1) // 2
    low, high = join(parts[:half]), join(parts[half:])
    return low.pick(range(low.lanes + high.lanes), high.extended(low.lanes))


def transpose(lines: Sequence[Vec]) -> list[Vec]:
    """Vector k of the result holds lane k of every line.

    Take n lines of n lanes that fill 128 bits. Zipping line k with line k + n/2, for
    each k, moves one bit of the line number into the lane number; log2(n) rounds move
    them all. Wider registers hold several such squares side by side.
    """
    n, length = LANE_BITS // lines[0].element.width, lines[0].lanes
    if length > n:
        parts = (range(k, min(k + n, length)) for k in range(0, length, n))
        return [
            row for part in parts for row in transpose([x.pick(part) for x in lines])
        ]
    unused = Vec(lines[0].builder, ir.VectorType(lines[0].element, n)(ir.Undefined))
    square = [line.extended(n) for line in lines] + [unused] * (-len(lines) % n)
    rows = _transpose_in_place([join(square[k::n]) for k in range(n)])
    return [row.pick(range(len(lines))) for row in rows[:length]]


def transpose_square(lines: Sequence[Vec]) -> list[Vec]:
    """The same for whole registers, which it never takes apart. It transposes the small
    squares of 128 bits where they lie, and then the arrangement of those squares."""
    n, lanes = LANE_BITS // lines[0].element.width, len(lines)
    groups = [_transpose_in_place(lines[k : k + n]) for k in range(0, lanes, n)]
    halves = [[k for k in range(2 * lanes) if k // n % 2 == odd] for odd in (0, 1)]
    for _ in range(len(groups).bit_length() - 1):
        groups = [
            [x.pick(half, y) for x, y in zip(left, right, strict=True)]
            for half in halves
            for left, right in zip(groups[::2], groups[1::2], strict=True)
        ]
    return [row for rows in groups for row in rows]


def _transpose_in_place(rows: Sequence[Vec]) -> Sequence[Vec]:
    """Each of the squares of 128 bits that these hold side by side."""
    n, lanes = len(rows), rows[0].lanes
    for _ in range(n.bit_length() - 1):
        rows = [
            rows[k].pick(_zipped(lanes, n, start, n), rows[k + n // 2])
            for k in range(n // 2)
            for start in (0, n // 2)
        ]
    return rows


def _zipped(lanes: int, group: int, start: int, count: int) -> list[int]:
    """In each group, `count` lanes from `start` on, from two vectors in turn."""
    return [
        first + start + k // 2 + k % 2 * lanes
        for first in range(0, lanes, group)
        for k in range(count)
    ]
