"""A convolution with very few channels would leave most lanes empty. Seen another way,
it is a depthwise product whose columns are the pixels of a line. Only the views change:
the loops and the kernels stay the same."""

from dataclasses import replace

from tilebook.core.layout import Digit
from tilebook.lowering.product.views import (
    LONGEST_STEP,
    STILL,
    Axis,
    Digits,
    Factor,
    Matrices,
    Term,
    View,
)

FEW_INPUTS, FEW_OUTPUTS = 4, 8  # channels
MOST_COPIES = 12  # of each pixel
SHORTEST_LINE = 16


def by_pixels(m: Matrices) -> list[Matrices]:
    """Products that make up `m`, the largest first. Columns cannot skip a tap, so the
    pixels at the ends of a line, which read the padding, stay as they were."""
    if not _has_few_channels(m):
        return [m]
    line = m.axes[-1]
    start = -(-line.before // line.stride)
    stop = (line.length + line.before - line.reach(1, line.taps)) // line.stride + 1
    stop = min(stop, line.size)
    if stop - start < SHORTEST_LINE:
        return [m]
    ends = (0, start), (stop, line.size)
    inside = _along_the_line(_part_of_the_line(m, start, stop))
    return [inside, *(_part_of_the_line(m, *end) for end in ends if end[0] < end[1])]


def _has_few_channels(m: Matrices) -> bool:
    if not (m.axes and len(m.terms) == m.groups == 1 and m.columns <= FEW_OUTPUTS):
        return False
    line, (a, _, depth, stretches) = m.axes[-1], m.terms[0]
    views = *filter(None, a), *m.results
    step = line.stride * a.data.rows[-1][0].stride
    # An a that is not read where it lies is copied for each tap of each output.
    copies = 0 if step == 1 and a == Factor(a.data) else m.columns * line.taps
    return (
        line.dilation > 0
        and depth <= FEW_INPUTS
        and (copies <= MOST_COPIES or m.columns == 1)
        and not stretches
        and all(len(x.rows[-1]) == 1 and x.bits >= 8 for x in views)
        and 0 < step <= LONGEST_STEP
        and m.results[0].rows[-1][0].stride == 1
    )


def _part_of_the_line(m: Matrices, start: int, stop: int) -> Matrices:
    line = m.axes[-1]
    line = line._replace(size=stop - start, before=line.before - start * line.stride)
    moved = (
        x._replace(origin=x.origin + start * x.rows[-1][0].stride) for x in m.results
    )
    return replace(m, axes=(*m.axes[:-1], line), results=tuple(moved))


def _along_the_line(m: Matrices) -> Matrices:
    """Each output channel has a filter of its own, as a matrix of a batch has its b.
    The input channels are summed over, as taps are."""
    *others, line = m.axes
    (term,) = m.terms
    outputs = Axis(m.columns, m.columns, is_batch=True)
    summed = [Axis(1, n, taps=n, dilation=1) for n in (term.depth, line.taps)]

    def turned(x: View, taps: Digits, columns: Digits) -> View:
        rows = x.columns, x.depth, taps, *x.rows[:-1]
        return x._replace(rows=rows, columns=columns, depth=STILL)

    def of_a(x: View) -> View:
        pixel = x.rows[-1][0].stride
        taps = (Digit(1, line.taps, line.dilation * pixel),)
        x = turned(x, taps, (Digit(1, line.size, line.stride * pixel),))
        return x._replace(origin=x.origin - line.before * pixel)

    a = Factor._make(x and of_a(x) for x in term.a)
    b = Factor._make(x and turned(x, x.rows[-1], STILL) for x in term.b)
    return replace(
        m,
        axes=(outputs, *summed, *others),
        columns=line.size,
        depthwise=True,
        terms=(Term(a, b, 1),),
        results=tuple(turned(x, STILL, x.rows[-1]) for x in m.results),
    )
