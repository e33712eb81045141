"""The one loop nest: a move as a few boxes, each a list of (extent, strides)."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise, product
from math import lcm, prod
from typing import NamedTuple, TypeVar

from tilebook.core.layout import offset_along
from tilebook.lowering import Declined
from tilebook.lowering.nest.moves import Axis, Move

MAX_NESTS = 256

T = TypeVar("T")


class Loop(NamedTuple):
    extent: int
    strides: tuple[int, ...]  # of each operand, the destination first

    def scaled(self, steps: int) -> tuple[int, ...]:
        """How far each operand moves in so many steps."""
        return tuple(steps * stride for stride in self.strides)


class Nest(NamedTuple):
    """A nest whose only operand is the destination writes padding."""

    origins: tuple[int, ...]  # where each operand starts
    loops: tuple[Loop, ...]  # outermost first
    zeros: int = 0  # further steps of the innermost loop, which write padding

    @property
    def size(self) -> int:
        return prod(loop.extent for loop in self.loops)


def added(*offsets: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(sum, zip(*offsets, strict=True)))


def nests(move: Move) -> list[Nest]:
    """Nests that between them write each element and its padding exactly once.

    Six elements go into blocks of four that lie eight apart. The whole block is one
    nest, and the tail with its two zeros is another:

    >>> from tilebook.core.layout import Digit
    >>> from tilebook.lowering.epilogue import Epilogue
    >>> blocked, plain = (Digit(1, 4, 1), Digit(4, 2, 8)), (Digit(1, 6, 1),)
    >>> axis = Axis((blocked, plain), starts=(0, 0), size=6, padding=2)
    >>> print(*nests(Move((0, 1), (0, 0), (axis,), Epilogue("u32"))), sep="\\n")
    Nest(origins=(0, 0), loops=(Loop(extent=4, strides=(1, 1)),), zeros=0)
    Nest(origins=(8, 4), loops=(Loop(extent=2, strides=(1, 1)),), zeros=2)
    """
    copies = _few(_boxes(move.origins, move.axes))
    fills = {nest.origins[0]: nest for nest in _few(padding_nests(move))}
    copies = [_with_zeros(nest, fills) for nest in copies]
    return [*copies, *fills.values()]


def simplify(nest: Nest) -> Nest:
    """Drop loops of one step, sort by the destination's stride, and merge each
    loop that carries on where the one inside it stops.

    >>> columns, rows = Loop(4, strides=(1, 2)), Loop(3, strides=(4, 8))
    >>> simplify(Nest((0, 0), (columns, rows))).loops
    (Loop(extent=12, strides=(1, 2)),)
    """
    origins, loops = nest.origins, []
    for loop in nest.loops:
        if loop.strides[0] < 0:  # run it backwards
            origins = added(origins, loop.scaled(loop.extent - 1))
            loop = Loop(loop.extent, loop.scaled(-1))
        if loop.extent > 1:
            loops.append(loop)
    merged: list[Loop] = []
    for loop in sorted(loops, key=lambda loop: loop.strides[0]):
        if merged and loop.strides == merged[-1].scaled(merged[-1].extent):
            inner = merged.pop()
            loop = Loop(inner.extent * loop.extent, inner.strides)
        merged.append(loop)
    return Nest(origins, tuple(reversed(merged)))


def padding_nests(move: Move) -> Iterator[Nest]:
    """Nests that write only the padding, each element of it once."""
    axes = [
        axis._replace(digits=axis.digits[:1], starts=axis.starts[:1], groups=1)
        for axis in move.axes
    ]
    for a, axis in enumerate(axes):
        if axis.padding:
            tail = axis._replace(starts=(axis.start + axis.size,), size=axis.padding)
            after = [x._replace(size=x.size + x.padding) for x in axes[a + 1 :]]
            yield from _boxes(move.origins[:1], [*axes[:a], tail, *after])


def _boxes(origins: tuple[int, ...], axes: Iterable[Axis]) -> Iterator[Nest]:
    """One nest for each way to choose a piece of every axis."""
    for pieces in product(*map(_pieces, axes)):
        loops = tuple(loop for piece in pieces for loop in piece.loops)
        yield simplify(Nest(added(origins, *(x.origins for x in pieces)), loops))


def _pieces(axis: Axis) -> list[Nest]:
    """One axis as nests: the pattern that all operands repeat, then the tail."""
    outer = [digits[-1] for digits in axis.digits]
    period = lcm(*(digit.place for digit in outer))
    if axis.groups > 1:
        if period > 1:
            raise Declined("the shuffled axis is blocked, so no stride walks it")
        size, along, across = axis.size // axis.groups, [], []
        for k, (_, _, stride) in enumerate(outer):
            along.append(stride * (axis.groups if k in axis.unshuffled else 1))
            across.append(stride * (1 if k in axis.unshuffled else size))
        loops = Loop(size, tuple(along)), Loop(axis.groups, tuple(across))
        return [Nest((0,) * len(outer), loops)]
    repeats = axis.size // period
    repeat = Loop(repeats, tuple(period // d.place * d.stride for d in outer))
    pattern = _spans(axis, 0, period if repeats else 0)
    return _few(
        chain(
            (Nest(span.origins, (repeat, *span.loops)) for span in pattern),
            _spans(axis, repeats * period, axis.size),
        )
    )


def _spans(axis: Axis, first: int, stop: int) -> Iterator[Nest]:
    """Cut a range of indices into spans in which no operand's digits carry."""
    places = sorted({digit.place for digits in axis.digits for digit in digits})
    while first < stop:
        indices = [start + first for start in axis.starts]
        steps: list[tuple[int, int]] = []  # (extent, place), innermost first
        for below, place in pairwise([1, *places]):
            carries = (
                digit.place - index % digit.place
                for digits, index in zip(axis.digits, indices, strict=True)
                for digit in digits
                if digit.place > place
            )
            count = min([stop - first, *carries]) // place
            if not count or place % below or any(index % place for index in indices):
                break
            steps[-1:] = [(place // below, below), (count, place)]
        loops = (
            Loop(extent, tuple(offset_along(digits, place) for digits in axis.digits))
            for extent, place in steps
        )
        yield Nest(tuple(map(offset_along, axis.digits, indices)), tuple(loops))
        first += prod(steps[-1])


def _with_zeros(nest: Nest, fills: dict[int, Nest]) -> Nest:
    """Take over the padding that ends each row, to visit its cache line only once."""
    rows, row = nest.loops, Loop(1, (1,) * len(nest.origins))
    if rows and rows[-1].strides[0] == 1:
        rows, row = rows[:-1], rows[-1]
    fill = fills.get(nest.origins[0] + row.extent)
    if fill is None:
        return nest
    zeros = (
        fill.loops[-1].extent if fill.loops and fill.loops[-1].strides == (1,) else 1
    )
    if simplify(padding_of(Nest(nest.origins, (*rows, row), zeros))) != fill:
        return nest
    del fills[fill.origins[0]]
    return Nest(nest.origins, (*rows, row), zeros)


def padding_of(nest: Nest) -> Nest:
    """A nest's `zeros` as a nest of their own."""
    *rows, row = nest.loops
    loops = [Loop(loop.extent, loop.strides[:1]) for loop in rows]
    return Nest((nest.origins[0] + row.extent,), (*loops, Loop(nest.zeros, (1,))))


def _few(items: Iterable[T]) -> list[T]:
    found = list(islice(items, MAX_NESTS + 1))
    if len(found) > MAX_NESTS:
        raise Declined(
            f"the blocks and their tails cut the tensor into over {MAX_NESTS} pieces"
        )
    return found
