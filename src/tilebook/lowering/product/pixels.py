"""A convolution with very few channels would leave most lanes empty. Seen another way,
it is a depthwise product whose columns are the pixels of a line, and whose depth is the
taps along that line. Only the views change: the loops and the kernels stay the same."""

from dataclasses import replace

from tilebook.core.layout import Digit
from tilebook.lowering.product.views import (
    LONGEST_STEP,
    STILL,
    Axis,
    Factor,
    Matrices,
    Term,
    View,
)

FEW_CHANNELS = 4
SHORTEST_LINE = 32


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
    if not (
        m.axes and len(m.terms) == 1 and m.groups == 1 and m.columns <= FEW_CHANNELS
    ):
        return False
    line, (a, _, depth, stretches) = m.axes[-1], m.terms[0]
    views = *filter(None, a), *m.results
    return (
        line.dilation > 0
        and depth <= FEW_CHANNELS
        and not stretches
        and all(len(x.rows[-1]) == 1 and x.bits >= 8 for x in views)
        and 0 < line.stride * a.data.rows[-1][0].stride <= LONGEST_STEP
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
    inputs = Axis(1, term.depth, taps=term.depth, dilation=1)

    def turned(x: View) -> View:
        rows = x.columns, x.depth, *x.rows[:-1]
        return x._replace(rows=rows, columns=x.rows[-1], depth=STILL)

    def of_a(x: View) -> View:
        pixel = x.rows[-1][0].stride
        return turned(x)._replace(
            origin=x.origin - line.before * pixel,
            columns=(Digit(1, line.size, line.stride * pixel),),
            depth=(Digit(1, line.taps, line.dilation * pixel),),
        )

    def of_b(x: View) -> View:
        return turned(x)._replace(columns=STILL, depth=x.rows[-1])

    a = Factor._make(x and of_a(x) for x in term.a)
    b = Factor._make(x and of_b(x) for x in term.b)
    return replace(
        m,
        axes=(outputs, inputs, *others),
        columns=line.size,
        depthwise=True,
        terms=(Term(a, b, line.taps),),
        results=tuple(map(turned, m.results)),
    )
