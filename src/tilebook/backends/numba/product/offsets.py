"""From indices to offsets, in compiled code. A block gets its tables when it is
reached, so a plan holds a few digits for each operand, however large the product."""

from tilebook.backends.numba.intrinsics import (
    after,
    trailing_zeros,
    words,
)
from tilebook.backends.numba.jit import Words
from tilebook.backends.numba.product.records import Digit, Operand, Range
from tilebook.backends.numba.records import get
from tilebook.backends.numba.subroutines import subroutine
from tilebook.backends.numba.turns import turns
from tilebook.lowering.product.blocks import Cut


@subroutine
def split(number: int, parts: int) -> tuple[int, int]:
    """`divmod`, without a slow division in the usual case."""
    if number < parts:
        return 0, number
    return number // parts, number % parts


@subroutine
def part(cuts: int, axis: int, number: int) -> Range:
    """One part of a Cut."""
    size, parts, unit, _ = get(Cut, cuts, axis)
    if parts == 1:
        return Range(0, size, 1)
    units = (size + unit - 1) // unit
    start = units * number // parts * unit
    return Range(start, min(units * (number + 1) // parts * unit, size) - start, 1)


@subroutine
def along(
    x: Operand, axis: int, indices: Range, base: int, out: Words, scratch: int
) -> None:
    """`base`, plus what each of some indices along one axis adds to an offset."""
    start, count, step = indices
    if x.corner:  # a copy starts with the first index of its box
        start -= get(Range, scratch + x.corner, axis).start
    stride = words(x.strides)[axis]
    offset = base + start * stride
    for i in range(count):
        out[i] = offset
        offset += step * stride
    if x.blocked >> axis & 1:
        add_digits(x.digits, x.digit_count, axis, Range(start, count, step), out)


@subroutine
def add_digits(digits: int, count: int, axis: int, indices: Range, out: Words) -> None:
    """A blocked axis has no stride of its own. Each of its digits has one."""
    for number in range(count):
        its_axis, place, extent, stride = get(Digit, digits, number)
        if its_axis == axis:
            are_powers_of_two = place & place - 1 == extent & extent - 1 == 0
            for i in turns(0, indices.size):
                index = indices.start + i * indices.step
                if are_powers_of_two:  # which need no slow division
                    out[i] += (index >> trailing_zeros(place) & extent - 1) * stride
                else:
                    out[i] += index // place % extent * stride


@subroutine
def over_rows(
    x: Operand, box: int, first: int, stop: int, base: int, out: Words, scratch: int
) -> int:
    """The offsets of a box's rows along some of its axes; it returns their number."""
    out[0], count = base, 1
    for axis in range(first, stop):
        indices = get(Range, scratch + box, axis)
        for row in range(count - 1, -1, -1):  # backwards, so that it works in place
            along(x, axis, indices, out[row], after(out, row * indices.size), scratch)
        count *= indices.size
    return count
