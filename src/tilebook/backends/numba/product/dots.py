"""The one line of the micro-kernel that differs between CPUs: sums += a . b.

a and b are 32-bit lanes, each of which holds one, two or four elements.
"""

from collections.abc import Callable

from tilebook.lowering.product.micro import Dot
from tilebook.simd._emit import convert, dots
from tilebook.simd._emit.llvm import F32
from tilebook.simd._emit.vec import Vec


def portable(dot: Dot, sums: Vec, a: Vec, b: Vec) -> Vec:
    """What every dot instruction means."""
    if sums.is_float:
        for k in range(dot.group):
            x, y = (field(lanes, dot.a, k, dot.group) for lanes in (a, b))
            sums = x.mul_add(y, sums)
        return sums
    return dots.by_multiplying(sums, a, b, dot.a, dot.b)


def field(lanes: Vec, name: str, k: int, count: int, bits: int = 0) -> Vec:
    """Element k of the `count` in each lane, as f32."""
    bits = bits or 32 // count
    if name[0] == "s" and bits < 32:
        return (
            (lanes << 32 - bits * (k + 1))
            .shift_right_signed(32 - bits)
            .cast("sitofp", F32)
        )
    word = lanes >> bits * k & (1 << bits) - 1 if bits < 32 else lanes
    if name[0] == "u":
        return word.cast("sitofp", F32)
    return convert.to_f32(word.resize(max(bits, 8)), name)


def _vdpbf16ps(dot: Dot, sums: Vec, a: Vec, b: Vec) -> Vec:
    return dots.instruction("llvm.x86.avx512bf16.dpbf16ps.512", sums, sums, a, b)


DOTS: dict[str, Callable[[Dot, Vec, Vec, Vec], Vec]] = {
    "fma": portable,
    "mul": portable,
    "vpmaddwd": lambda dot, *operands: dots.vpmaddwd(*operands),
    "vpdpbusd": lambda dot, *operands: dots.vpdpbusd(*operands),
    "vdpbf16ps": _vdpbf16ps,
    "sdot": lambda dot, *operands: dots.sdot(*operands),
}
