"""A block's range in registers, and the scale that follows from it.

A range is two words that hold the bits of f32 values. As signed integers, positive
floats keep their order and beat all negative ones, so a signed maximum finds the high
end. As unsigned integers the negative floats win, and the farthest from 0 most, so an
unsigned maximum finds the low end. Both keep infinity and NaN, which have the largest
patterns, and both take one instruction.
"""

from math import inf
from typing import Any

from numba.core import cgutils

from tilebook.core import dtypes
from tilebook.lowering.nest.strips import MAX_BLOCKS
from tilebook.simd._emit import convert, vec
from tilebook.simd._emit.llvm import F32, I32, I64, call_llvm, prefetch
from tilebook.simd._emit.vec import Vec

LANES = 16
AHEAD = 4096  # bytes
# A strip's ranges are two arrays of words: the maximum of each, and its first byte.
ENDS = (("smax", 0), ("umax", 4 * MAX_BLOCKS))


def values(builder: Any, name: str, buffer: Any, offset: Any, lanes: int) -> Vec:
    """Neighbours in the source, as the bits of f32."""
    bits = dtypes.bits(dtypes.BY_NAME[name])
    if lanes == 1:
        words = vec.load_one(builder, buffer, offset, bits)
    else:
        address = builder.add(buffer, builder.mul(offset, I64(bits // 8)))
        prefetch(builder, builder.add(address, I64(AHEAD)))
        words = vec.load(builder, address, bits, lanes)
    return convert.to_f32(words, name).cast("bitcast", I32)


def widen(ranges: Any, ends: list[Vec]) -> None:
    """Let each lane widen a range of its own, from the address `ranges` on."""
    for (maximum, start), x in zip(ENDS, ends, strict=True):
        address = x.builder.add(ranges, I64(start))
        old = vec.load(x.builder, address, 32, x.lanes)
        vec.store(_larger(maximum, old, x), address, 32)


def reduced(builder: Any, name: str, buffer: Any, offset: Any, count: Any) -> list[Vec]:
    """The two ends of LANES or more neighbours. The last vector steps back to end at
    the edge: a maximum does not mind seeing an element twice."""
    last = builder.add(offset, builder.sub(count, I64(LANES)))
    x = values(builder, name, buffer, last, LANES)
    cells = [vec.Variable(x) for _ in ENDS]
    with cgutils.for_range_slice(builder, offset, last, I64(LANES)) as (at, _):
        x = values(builder, name, buffer, at, LANES)
        for (maximum, _), cell in zip(ENDS, cells, strict=True):
            cell.set(_larger(maximum, cell.get(), x))
    ends = []
    for (maximum, _), cell in zip(ENDS, cells, strict=True):
        x = cell.get()
        while (half := x.lanes // 2) > 0:
            x = _larger(maximum, x.pick(range(half)), x.pick(range(half, 2 * half)))
        ends.append(x)
    return ends


def _larger(maximum: str, x: Vec, y: Vec) -> Vec:
    name = f"llvm.{maximum}.v{x.lanes}i32"
    return Vec(x.builder, call_llvm(x.builder, name, x.value.type, x.value, y.value))


def scale_and_zero_point(
    high: Vec, low: Vec, stored: str, symmetric: bool, scale_type: str
) -> list[Vec]:
    """The reference's `scales_for_range`, from words to the words to store."""
    low = low.where(low >= 0, 0)  # no element was negative
    reach = high.at_least(low & 0x7FFFFFFF).cast("bitcast", F32)
    high, low = high.cast("bitcast", F32), low.cast("bitcast", F32)
    top, limits = dtypes.largest(stored), dtypes.integer_range(stored) or (0, 0)
    if not symmetric:
        steps = top - limits[0]
        scale = (high - low) / steps
        scale = scale.where(scale.equals(inf), high / steps - low / steps)
    elif scale_type == "e8m0":
        scale = _power_below(reach) / _power_below(reach.like(top))
    else:
        scale = reach / top
    scale = scale.where(scale < 2.0**-126, 2.0**-126).where(reach.equals(0), 1)
    if scale_type == "e8m0":
        power = _power_below(scale)
        scale = power.where(power < scale, power * 2)
    if scale_type == "f16":
        scale = scale.where(scale < 2.0**-14, (scale * 2**24).apply("ceil") / 2**24)
    words = convert.from_f32(scale, scale_type)
    if symmetric:
        return [words]
    shift = low.like(limits[0]) - low / convert.to_f32(words, scale_type)
    return [words, convert.from_f32(shift, stored)]


def _power_below(x: Vec) -> Vec:
    return (x.cast("bitcast", I32) & 0x7F800000).cast("bitcast", F32)
