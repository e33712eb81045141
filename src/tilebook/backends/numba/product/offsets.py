"""From indices to offsets, in compiled code. A block gets its tables when it is
reached, so a plan holds a few digits for each operand, however large the product."""

from typing import Any

from llvmlite import ir

from tilebook.backends.numba.intrinsics import loop, trailing_zeros, words
from tilebook.backends.numba.jit import Words
from tilebook.backends.numba.operations import operation
from tilebook.backends.numba.product.records import (
    AT_ONCE,
    STEPS,
    Digit,
    Operand,
    Range,
)
from tilebook.backends.numba.records import get
from tilebook.backends.numba.subroutines import subroutine
from tilebook.backends.numba.turns import turns
from tilebook.lowering.product.blocks import Cut
from tilebook.simd._emit import vec
from tilebook.simd._emit.llvm import I64
from tilebook.simd._emit.vec import Variable, Vec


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
    count_up(out, count, base + start * stride, step * stride)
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
    for axis in range(stop - 1, first - 1, -1):
        indices = get(Range, scratch + box, axis)
        if count == 1:
            along(x, axis, indices, out[0], out, scratch)
        else:  # the rows so far, once for each index
            along(x, axis, indices, 0, words(scratch + STEPS), scratch)
            repeat(out, count, words(scratch + STEPS), indices.size)
        count *= indices.size
    return count


@operation()
def count_up(builder: Any, out: Any, count: Any, first: Any, step: Any) -> None:
    """`out[i] = first + i * step`. Like `repeat`, it may spill over AT_ONCE words."""
    lanes = Vec(builder, ir.VectorType(I64, AT_ONCE)(list(range(AT_ONCE))))
    steps = vec.splat(builder, step, AT_ONCE)
    offsets = Variable(lanes * steps + vec.splat(builder, first, AT_ONCE))
    with loop(builder, count, AT_ONCE) as i:
        vec.store(offsets.get(), _address(builder, out, i), 64)
        offsets.set(offsets.get() + steps * AT_ONCE)


@operation()
def repeat(builder: Any, out: Any, count: Any, steps: Any, times: Any) -> None:
    """`out[n * count + i] = out[i] + steps[n]`. It starts with the last i, so that the
    words that are too many are overwritten later."""
    last = builder.and_(builder.sub(count, I64(1)), I64(-AT_ONCE))
    with (
        builder.if_then(builder.icmp_signed(">", count, I64(0))),
        loop(builder, count, AT_ONCE) as done,
    ):
        i = builder.sub(last, done)
        first = vec.load(builder, _address(builder, out, i), 64, AT_ONCE)
        with loop(builder, times) as n:
            step = vec.splat(builder, builder.load(builder.gep(steps, [n])), AT_ONCE)
            at = builder.add(builder.mul(n, count), i)
            vec.store(first + step, _address(builder, out, at), 64)


def _address(builder: Any, table: Any, index: Any) -> Any:
    return builder.ptrtoint(builder.gep(table, [index]), I64)
