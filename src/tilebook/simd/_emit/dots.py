"""The integer dot instructions. Each adds neighbouring products to lanes of s32.

`a` and `b` are as wide as `sums`, so each of their lanes holds several elements.
"""

from functools import reduce

from llvmlite import ir

from tilebook.simd._emit import convert, isa
from tilebook.simd._emit.llvm import call_llvm
from tilebook.simd._emit.vec import Vec, join

HAS_BYTE_DOT = bool(isa.FEATURES & {"avx512vnni", "avxvnni", "dotprod"})


def by_multiplying(sums: Vec, a: Vec, b: Vec, a_type: str, b_type: str) -> Vec:
    """What each of the instructions means. Both types have the same width."""
    bits = int(a_type[1:])
    x = convert.to_s32(a.regrouped(bits), a_type)
    products = x * convert.to_s32(b.regrouped(bits), b_type)
    group = 32 // bits
    parts = (products.pick(range(k, x.lanes, group)) for k in range(group))
    return sums + reduce(Vec.__add__, parts)


def instruction(name: str, like: Vec, *operands: Vec) -> Vec:
    values = (x.value for x in operands)
    return Vec(like.builder, call_llvm(like.builder, name, like.value.type, *values))


def vpmaddwd(sums: Vec, a: Vec, b: Vec) -> Vec:
    """x86: two products of s16 and s16."""
    name = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}
    pairs = a.regrouped(16), b.regrouped(16)
    # LLVM may regroup integer sums, and would, until they spill from the registers.
    return _pinned(sums + instruction(f"llvm.x86.{name[sums.lanes]}", sums, *pairs))


def vpdpbusd(sums: Vec, a: Vec, b: Vec) -> Vec:
    """x86 with VNNI: four products of u8 and s8."""
    return instruction(f"llvm.x86.avx512.vpdpbusd.{32 * sums.lanes}", sums, sums, a, b)


def sdot(sums: Vec, a: Vec, b: Vec) -> Vec:
    """Arm: four products of s8 and s8."""
    name = "llvm.aarch64.neon.sdot.v4i32.v16i8"
    return instruction(name, sums, sums, a.regrouped(8), b.regrouped(8))


def _pinned(x: Vec) -> Vec:
    """The same x86 vector, which LLVM must have finished by this point of the code."""
    kind = ir.FunctionType(x.value.type, [x.value.type])
    call = x.builder.asm(kind, "", "=v,0", [x.value], side_effect=True)
    call.attributes.add("nounwind")
    return Vec(x.builder, call)


def byte_dot(sums: Vec, a: Vec, b: Vec, a_type: str) -> Vec:
    """Four products of u8 or s8 and s8, on any number of lanes and any CPU."""
    a, b = a.regrouped(32), b.regrouped(32)
    width = next((n for n in isa.INTEGER_WIDTHS if sums.lanes % n == 0), 0)
    if not width:
        return by_multiplying(sums, a, b, a_type, "s8")
    registers = zip(sums.split(width), a.split(width), b.split(width), strict=True)
    return join([_in_one_register(*operands, a_type) for operands in registers])


def small_byte_dot(sums: Vec, a: Vec, b: Vec) -> Vec:
    """`byte_dot` on whole registers, for an `a` of 0 to 127. That is both u8 and s8,
    and x86's instruction that adds two of its products in s16 cannot saturate."""
    names = {"avx2": "avx2.pmadd.ub.sw", "avx512": "avx512.pmaddubs.w.512"}
    if HAS_BYTE_DOT or isa.NAME not in names:
        return byte_dot(sums, a, b, "u8" if isa.X86 else "s8")
    name, found = f"llvm.x86.{names[isa.NAME]}", []
    registers = sums.split(isa.LANES), a.split(4 * isa.LANES), b.split(4 * isa.LANES)
    for some, x, y in zip(*registers, strict=True):
        pairs = instruction(name, x.regrouped(16), x, y)
        found.append(vpmaddwd(some, pairs, pairs.like(1)))
    return join(found)


def _in_one_register(sums: Vec, a: Vec, b: Vec, a_type: str) -> Vec:
    if HAS_BYTE_DOT:
        dot, its_type = (vpdpbusd, "u8") if isa.X86 else (sdot, "s8")
        if a_type == its_type:
            return dot(sums, a, b)
        # Flipping its top bit turns s8 into u8 that is 128 larger, and u8 into s8 that
        # is 128 smaller. A byte with that bit alone is just this excess.
        excess = a.like(0x80808080)
        return dot(sums, a ^ excess, b) - dot(sums.like(0), excess, b)
    if not isa.X86:
        return by_multiplying(sums, a, b, a_type, "s8")
    for x, y in zip(_even_and_odd(a, a_type), _even_and_odd(b, "s8"), strict=True):
        sums = vpmaddwd(sums, x, y)
    return sums


def _even_and_odd(x: Vec, name: str) -> tuple[Vec, Vec]:
    """The bytes at even places and those at odd places, widened to 16 bits."""
    x = x.regrouped(16)
    if name == "u8":
        return x & 255, x >> 8
    return (x << 8).shift_right_signed(8), x.shift_right_signed(8)
