"""The one line of the micro-kernel that differs between CPUs: sums += a . b.

a and b are 32-bit lanes, each of which holds one, two or four elements.
"""

from collections.abc import Callable
from functools import reduce

from tilebook.backends.numba.epilogue import convert
from tilebook.backends.numba.intrinsics import call_llvm, pinned
from tilebook.backends.numba.simd import F32, Vec
from tilebook.lowering.product.micro import Dot


def portable(dot: Dot, sums: Vec, a: Vec, b: Vec) -> Vec:
    """What every dot instruction means."""
    if sums.is_float:
        for k in range(dot.group):
            x, y = (field(lanes, dot.a, k, dot.group) for lanes in (a, b))
            sums = x.mul_add(y, sums)
        return sums
    x, y = (
        convert.to_s32(lanes.regrouped(32 // dot.group), name)
        for lanes, name in ((a, dot.a), (b, dot.b))
    )
    products = x * y
    parts = (products.pick(range(k, x.lanes, dot.group)) for k in range(dot.group))
    return sums + reduce(Vec.__add__, parts)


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


def _call(name: str, like: Vec, *operands: Vec) -> Vec:
    values = (x.value for x in operands)
    return Vec(like.builder, call_llvm(like.builder, name, like.value.type, *values))


def _vpmaddwd(dot: Dot, sums: Vec, a: Vec, b: Vec) -> Vec:
    name = {8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}[dot.lanes]
    sums += _call(f"llvm.x86.{name}", sums, a.regrouped(16), b.regrouped(16))
    # LLVM may regroup integer sums, and would, until they spill from the registers.
    return Vec(sums.builder, pinned(sums.builder, sums.value))


def _vpdpbusd(dot: Dot, sums: Vec, a: Vec, b: Vec) -> Vec:
    return _call(f"llvm.x86.avx512.vpdpbusd.{32 * dot.lanes}", sums, sums, a, b)


def _vdpbf16ps(dot: Dot, sums: Vec, a: Vec, b: Vec) -> Vec:
    return _call("llvm.x86.avx512bf16.dpbf16ps.512", sums, sums, a, b)


def _sdot(dot: Dot, sums: Vec, a: Vec, b: Vec) -> Vec:
    name = "llvm.aarch64.neon.sdot.v4i32.v16i8"
    return _call(name, sums, sums, a.regrouped(8), b.regrouped(8))


DOTS: dict[str, Callable[[Dot, Vec, Vec, Vec], Vec]] = {
    "fma": portable,
    "mul": portable,
    "vpmaddwd": _vpmaddwd,
    "vpdpbusd": _vpdpbusd,
    "vdpbf16ps": _vdpbf16ps,
    "sdot": _sdot,
}
