"""The products and sums that `simd` lacks."""

from typing import Any

from tilebook.backends.numba.operations import operation
from tilebook.backends.numba.product.shape import Shape
from tilebook.backends.numba.product.sums import Sums
from tilebook.lowering.product.micro import Dot
from tilebook.simd._emit import dots, vec
from tilebook.simd._emit.llvm import F32
from tilebook.simd._emit.vec import Variable, Vec


@operation(lambda sums: sums)
def other_dot(builder: Any, sums: Vec, dot: Dot, a: Vec, b: Vec) -> Vec:
    """Each lane of a and b holds two bf16, two s16, or one s32."""
    if dot.instruction == "vdpbf16ps":
        return dots.instruction("llvm.x86.avx512bf16.dpbf16ps.512", sums, sums, a, b)
    if dot.instruction == "vpmaddwd":
        return dots.vpmaddwd(sums, a, b)
    if dot.a != "bf16":
        return dots.by_multiplying(sums, a, b, dot.a, dot.b)
    for x, y in (a << 16, b << 16), (a & -1 << 16, b & -1 << 16):
        sums = x.cast("bitcast", F32).mul_add(y.cast("bitcast", F32), sums)
    return sums


@operation()
def add_lanes(
    builder: Any, shape: Shape, registers: list[Variable], partial: list[Variable]
) -> None:
    """Add the lanes of each `partial` to one sum. A row's are folded side by side."""
    sums = Sums(registers, 1, shape.width)
    for row in range(shape.rows):
        v = vec.join([x.get() for x in partial[row * shape.width :][: shape.width]])
        while v.lanes > shape.width:
            v = v.pick(range(0, v.lanes, 2)) + v.pick(range(1, v.lanes, 2))
        sums.set(row, 0, sums.get(row, 0) + v)
