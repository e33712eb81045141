"""A strip of packed weights: how a kernel is told of it, and how it reads it.

A strip is WIDTH columns. For each few k in turn it has a word of 32 bits for each
column, which holds four bytes or eight halves of one. Its tables have a row of WIDTH
numbers for each group.
"""

from functools import cache
from typing import Any, NamedTuple

from tilebook import simd
from tilebook.backends.numba.grouped.block import WIDTH
from tilebook.backends.numba.jit import helper
from tilebook.backends.numba.reduction.operations import array_at, prefetch
from tilebook.core import dtypes
from tilebook.simd._definitions import Argument, Code, define_function
from tilebook.simd._emit import convert, dots, isa
from tilebook.simd._emit.vec import Vec
from tilebook.simd._rules import Kind, zipped

# a is signed. x86 multiplies it by unsigned bytes, and Arm by signed ones.
DOT_BYTES = "u8" if isa.X86 else "s8"
# What is added to a weight to make it such a byte. Twice an f4_e2m1 is a whole number.
_NARROW_SHIFTS = {"s4": 8, "u4": 0, "f4_e2m1": 12}
SHIFTS = {
    "u8": {"s8": 128, "u8": 0} | _NARROW_SHIFTS,
    "s8": {"s8": 0, "u8": -128} | _NARROW_SHIFTS,
}
_DOUBLED_E2M1 = tuple(12 + s * n for s in (1, -1) for n in (0, 1, 2, 3, 4, 6, 8, 12))
_EACH_BYTE = 0x01010101
# Memory is slow to answer, so a read asks for what lies this many bytes further on.
_WEIGHTS_AHEAD, _TABLES_AHEAD = 4096, 512


class Form(NamedTuple):
    """What is compiled in: the types that are multiplied, and those that are stored."""

    widened: str  # the weights in registers: DOT_BYTES, or f32
    weights: str
    scale: str
    zero_point: str | None = None
    offset: str | None = None

    @property
    def bits(self) -> int:
        return dtypes.bits(dtypes.BY_NAME[self.weights])

    @property
    def shift(self) -> int:
        return 0 if self.widened == "f32" else SHIFTS[self.widened][self.weights]


class Strip(NamedTuple):
    """A kernel's arguments. `weights` and the tables are addresses. The scales have a
    row for every 2**`scales_log` stretches, and likewise the other tables."""

    memory: int  # the thread's, with the block of a
    stretches: int
    stretch: int
    depth: int
    weights: int
    scales: int
    scales_log: int
    zero_points: int
    zero_points_log: int
    offsets: int
    offsets_log: int


@cache
def _reader(bits: int, ahead: int) -> Any:
    """Reads the bits of a row of WIDTH numbers, as lanes of at least a byte."""
    unsigned, lanes = dtypes.BY_NAME[f"u{max(bits, 8)}"].type, WIDTH * min(bits, 8) // 8

    @helper
    def read(start: int, row: int) -> Any:
        rows = array_at(unsigned, start, (row + 1, lanes), lanes)
        v = simd.load(rows, (row, 0), lanes)
        prefetch(rows, (row, 0), v, ahead)
        return v

    return read


read_words = _reader(32, _WEIGHTS_AHEAD)


@cache
def table_reader(stored: str) -> Any:
    """Reads a row of a table: zero points as s32, and the others as f32."""
    read = _reader(dtypes.bits(dtypes.BY_NAME[stored]), _TABLES_AHEAD)
    to = "s32" if dtypes.integer_range(stored) else "f32"
    conversion = convert.to_s32 if to == "s32" else convert.to_f32

    def widen(v: Any) -> Any: ...

    def emit(v: Argument) -> Vec:
        bits = v.vector()
        if bits.lanes < WIDTH:  # two in each byte
            halves = [*zipped(bits.lanes, 0), *zipped(bits.lanes, 1)]
            bits = (bits & 15).pick(halves, bits >> 4)
        return conversion(bits, stored)

    define_function(widen, lambda v: Code(Kind(to, WIDTH), emit))
    return helper(lambda start, row: widen(read(start, row)))


@cache
def byte_maker(form: Form) -> Any:
    """Turns a word of each column into four bytes, with the shift added. Of four-bit
    weights, it takes those in the low halves of the word's bytes."""
    widened, keep = form.widened, (2**form.bits - 1) * _EACH_BYTE
    flip = abs(form.shift) * _EACH_BYTE  # of the top bit, which adds the shift

    def flipped(words: Any) -> Any:
        return (words & keep ^ flip).view(widened)

    def looked_up(words: Any) -> Any:
        table = simd.pick(simd.arange(32, widened), _DOUBLED_E2M1)
        return simd.pick(table, (words & keep).view("u8"))

    return helper(looked_up if form.weights == "f4_e2m1" else flipped)


def small_dot(sums: Any, a: Any, b: Any) -> Any:
    """`simd.dot` for an `a` of 0 to 127, which is quicker on x86 without VNNI."""


def _small_dot(sums: Argument, a: Argument, b: Argument) -> Vec:
    return dots.small_byte_dot(sums.vector(), a.vector(), b.vector())


define_function(small_dot, lambda sums, a, b: Code(sums, _small_dot))
