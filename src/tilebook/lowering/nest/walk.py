"""The general path: visit the destination in memory order, an element at a time."""

from math import prod
from typing import NamedTuple

from tilebook.lowering.nest.moves import Move


class Wheel(NamedTuple):
    """One wheel of the odometer. A step adds `place` to the index of `axis`."""

    extent: int
    axis: int
    place: int  # negative where the destination runs backwards
    stride: int  # positive


class Walk(NamedTuple):
    """Step k sets the wheels to the digits of k, which gives an index and an offset.

    The walk covers whole blocks. An index outside its Axis's start, size and padding
    belongs to another move, and is skipped. Offsets rise with k if the destination's
    layout is nested, so two elements that share a byte are then successive steps.
    """

    first: tuple[int, ...]  # the destination's index at step 0
    dst: int  # its offset
    wheels: tuple[Wheel, ...]  # outermost first; one or more

    @property
    def steps(self) -> int:
        return prod(wheel.extent for wheel in self.wheels)


def walk(move: Move) -> Walk:
    first, dst, wheels = [], move.origins[0], []
    for a, axis in enumerate(move.axes):
        *inner, (block, _, stride) = axis.digits[0]
        low, high = axis.start // block, (axis.start + axis.size - 1) // block
        begin, place = (low, block) if stride >= 0 else (high, -block)
        first.append(begin * block)
        dst += begin * stride
        wheels.append(Wheel(high - low + 1, a, place, abs(stride)))
        wheels += [Wheel(digit.extent, a, digit.place, digit.stride) for digit in inner]
    turning = sorted((w for w in wheels if w.extent > 1), key=lambda w: -w.stride)
    return Walk(tuple(first), dst, tuple(turning or wheels[:1]))
