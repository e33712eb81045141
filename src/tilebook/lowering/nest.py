"""The one loop nest: a move as a few boxes, each a list of (extent, strides)."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise, product
from math import lcm, prod
from typing import NamedTuple, TypeVar

from tilebook.core.layout import Digit, offset_along
from tilebook.lowering import Declined
from tilebook.lowering.moves import Axis, Move

MAX_NESTS = 256

T = TypeVar("T")


class Loop(NamedTuple):
    extent: int
    src: int  # strides; the destination's is positive
    dst: int


class Nest(NamedTuple):
    src: int  # where the loops start
    dst: int
    loops: tuple[Loop, ...]  # outermost first
    zeros: int = 0  # further steps of the innermost loop, which write padding
    fill: bool = False  # the whole nest writes padding, and reads nothing

    @property
    def size(self) -> int:
        return prod(loop.extent for loop in self.loops)


def nests(move: Move) -> list[Nest]:
    """Nests that between them write each element and its padding exactly once."""
    copies = _boxes(move.src_origin, move.dst_origin, map(_pieces, move.axes))
    found = _few(chain(copies, padding_nests(move)))
    fills = {nest.dst: nest for nest in found if nest.fill}
    return [_with_zeros(nest, fills) for nest in found if not nest.fill] + [
        *fills.values()
    ]


def simplify(nest: Nest) -> Nest:
    """Drop loops of one step, sort by the destination's stride, and merge each
    loop that carries on where the one inside it stops."""
    src, dst, loops = nest.src, nest.dst, []
    for extent, src_stride, dst_stride in nest.loops:
        if dst_stride < 0:  # run it backwards
            src, dst = src + (extent - 1) * src_stride, dst + (extent - 1) * dst_stride
            src_stride, dst_stride = -src_stride, -dst_stride
        if extent > 1:
            loops.append(Loop(extent, src_stride, dst_stride))
    merged: list[Loop] = []
    for loop in sorted(loops, key=lambda loop: loop.dst):
        inner = merged[-1] if merged else None
        if inner and loop[1:] == (inner.extent * inner.src, inner.extent * inner.dst):
            merged[-1] = inner._replace(extent=inner.extent * loop.extent)
        else:
            merged.append(loop)
    return nest._replace(src=src, dst=dst, loops=tuple(reversed(merged)))


def padding_nests(move: Move) -> Iterator[Nest]:
    """Nests that write only the padding, each element of it once."""
    unread = [axis._replace(src=(Digit(1, 1, 0),), groups=1) for axis in move.axes]
    for a, axis in enumerate(unread):
        if axis.padding:
            tail = axis._replace(start=axis.start + axis.size, size=axis.padding)
            after = [x._replace(size=x.size + x.padding) for x in unread[a + 1 :]]
            pieces = map(_pieces, [*unread[:a], tail, *after])
            for box in _boxes(0, move.dst_origin, pieces):
                yield box._replace(fill=True)


def _boxes(src: int, dst: int, axes: Iterable[list[Nest]]) -> Iterator[Nest]:
    """One nest for each way to choose a piece of every axis."""
    for pieces in product(*axes):
        yield simplify(
            Nest(
                src + sum(piece.src for piece in pieces),
                dst + sum(piece.dst for piece in pieces),
                tuple(loop for piece in pieces for loop in piece.loops),
            )
        )


def _pieces(axis: Axis) -> list[Nest]:
    """One axis as nests: the pattern that both sides repeat, then the tail."""
    src, dst = axis.src[-1], axis.dst[-1]
    period = lcm(src.place, dst.place)
    if axis.groups > 1:
        if period > 1:
            raise Declined("the shuffled axis is blocked, so no stride walks it")
        size = axis.size // axis.groups
        across = Loop(axis.groups, size * src.stride, dst.stride)
        along = Loop(size, src.stride, axis.groups * dst.stride)
        return [Nest(0, axis.start * dst.stride, (along, across))]
    repeats = axis.size // period
    repeat = Loop(
        repeats, period // src.place * src.stride, period // dst.place * dst.stride
    )
    pattern = _spans(axis, 0, period if repeats else 0)
    return _few(
        chain(
            (span._replace(loops=(repeat, *span.loops)) for span in pattern),
            _spans(axis, repeats * period, axis.size),
        )
    )


def _spans(axis: Axis, first: int, stop: int) -> Iterator[Nest]:
    """Cut a range of indices into spans in which no digit of either side carries."""
    places = sorted({digit.place for digit in axis.src + axis.dst})
    while first < stop:
        sides = (axis.src, first), (axis.dst, axis.start + first)
        steps: list[tuple[int, int]] = []  # (extent, place), innermost first
        for below, place in pairwise([1, *places]):
            carries = (
                digit.place - index % digit.place
                for digits, index in sides
                for digit in digits
                if digit.place > place
            )
            count = min([stop - first, *carries]) // place
            if not count or place % below or any(i % place for _, i in sides):
                break
            steps[-1:] = [(place // below, below), (count, place)]
        src, dst = (offset_along(*side) for side in sides)
        loops = (
            Loop(
                extent,
                *(offset_along(d, i + place) - offset_along(d, i) for d, i in sides),
            )
            for extent, place in steps
        )
        yield Nest(src, dst, tuple(loops))
        first += prod(steps[-1])


def _with_zeros(nest: Nest, fills: dict[int, Nest]) -> Nest:
    """Take over the padding that ends each row, to visit its cache line only once."""
    rows, row = nest.loops, Loop(1, 1, 1)
    if rows and rows[-1].dst == 1:
        rows, row = rows[:-1], rows[-1]
    fill = fills.get(nest.dst + row.extent)
    if fill is None:
        return nest
    zeros = fill.loops[-1].extent if fill.loops and fill.loops[-1].dst == 1 else 1
    unread = [loop._replace(src=0) for loop in (*rows, Loop(zeros, 0, 1))]
    if simplify(Nest(0, fill.dst, tuple(unread), fill=True)) != fill:
        return nest
    del fills[fill.dst]
    return nest._replace(loops=(*rows, row), zeros=zeros)


def _few(items: Iterable[T]) -> list[T]:
    found = list(islice(items, MAX_NESTS + 1))
    if len(found) > MAX_NESTS:
        raise Declined(
            f"the blocks and their tails cut the tensor into over {MAX_NESTS} pieces"
        )
    return found
