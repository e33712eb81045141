"""From a block's range to its scale and zero point, in registers."""

from math import inf

from tilebook.core import dtypes
from tilebook.simd._emit import convert
from tilebook.simd._emit.llvm import F32, I32
from tilebook.simd._emit.vec import Vec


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
