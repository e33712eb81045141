"""From what the weights store to what the kernel computes with."""

from functools import cache
from typing import Any

from tilebook.backends.numba.intrinsics import INT
from tilebook.backends.numba.jit import helper
from tilebook.core import dtypes
from tilebook.simd._definitions import Argument, Code, define_function
from tilebook.simd._emit import convert, isa, vec
from tilebook.simd._emit.llvm import I64
from tilebook.simd._rules import Kind

# a is signed. x86 multiplies it by unsigned bytes, and Arm by signed ones.
DOT_BYTES = "u8" if isa.X86 else "s8"
# What is added to a weight to make it such a byte. It is a flip of the top bit.
SHIFTS = {
    "u8": {"s8": 128, "u8": 0, "s4": 8, "u4": 0},
    "s8": {"s8": 0, "u8": -128, "s4": 8, "u4": 0},
}
_EACH_BYTE = 0x01010101


@cache
def byte_maker(stored: str, dot_bytes: str) -> Any:
    flip = abs(SHIFTS[dot_bytes][stored]) * _EACH_BYTE
    keep = (0xFF if stored in ("s8", "u8") else 0x0F) * _EACH_BYTE

    @helper
    def to_bytes(words: Any, quad: int) -> Any:
        """Four shifted weights of each column: of four-bit ones, half of the eight."""
        return (words >> 4 * quad & keep ^ flip).view(dot_bytes)

    return to_bytes


@cache
def table_reader(stored: str, width: int) -> Any:
    """Reads a row of a strip's table: zero points as s32, and the others as f32."""
    bits = dtypes.bits(dtypes.BY_NAME[stored])
    is_integer = dtypes.integer_range(stored)

    def read(table: int, row: int) -> Any: ...

    def emit(table: Argument, row: Argument) -> vec.Vec:
        builder = table.builder
        offset = builder.mul(row.cast(INT), I64(width * bits // 8))
        words = vec.load(builder, builder.add(table.cast(INT), offset), bits, width)
        return (convert.to_s32 if is_integer else convert.to_f32)(words, stored)

    kind = Kind("s32" if is_integer else "f32", int(width))
    define_function(read, lambda *_: Code(kind, emit))
    return read
