"""Tiles: the few steps of a nest's loops that move through the registers at once."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.nest.loops import Loop, Nest

LANES = 16  # the most rows of a tile, and the most runs that make one row
RUN_BITS = 1024  # the width of a tile that is one run: two cache lines
HALF_LINE = 8  # elements of 32 bits
SPILLING = 1 << 16  # elements; fewer would not repay compiling a wider transpose
NARROW = 4  # rows this short are shuffled together, not transposed
CRITICAL_STRIDE = 512 * 8  # bits; lines a multiple of this apart share few cache sets

Offsets: TypeAlias = NDArray[np.int64]
# How many steps of each loop are covered, by the loop's place in its nest. The last
# entry runs fastest.
Box: TypeAlias = dict[int, int]


class Fetch(NamedTuple):
    """How a tile reads one source: `lines` loads of `length` neighbours each."""

    lines: int
    length: int
    # For each lane of each row, which of the loaded elements it takes. None for a
    # transpose, in which row k takes element k of every line.
    picks: tuple[tuple[int, ...], ...] | None

    @property
    def repeats(self) -> bool:
        """Whether some element goes to several lanes."""
        return sum(map(len, self.picks or ())) > self.lines * self.length

    def __str__(self) -> str:
        loads = f"{self.lines} load{'s' * (self.lines > 1)} of {self.length}"
        if self.picks is None:
            return f"{loads}, transposed"
        if self.repeats:
            return f"{loads}, broadcast"
        picks = [pick for row in self.picks for pick in row]
        return loads if picks == sorted(picks) else f"{loads}, shuffled"


class TileShape(NamedTuple):
    """The variant of the inner loop. Only this and the epilogue are compiled in."""

    rows: int  # each is stored as neighbours
    real: tuple[bool, ...]  # for each lane of a row: False for padding
    fetches: tuple[Fetch, ...]

    @property
    def transposes(self) -> bool:
        return any(fetch.picks is None for fetch in self.fetches)

    def __str__(self) -> str:
        stores = f"{self.rows} store{'s' * (self.rows > 1)} of {len(self.real)}"
        zeros = f", {self.real.count(False)} of them padding" * (not all(self.real))
        return "; ".join([*map(str, self.fetches), stores + zeros])


class Tiling(NamedTuple):
    tile: TileShape
    lines: tuple[Offsets, ...]  # for each operand, where its lines start in a tile
    box: Box


def tiling(nest: Nest, epilogue: Epilogue, large: bool, wide: bool = False) -> Tiling:
    """The tile for a nest. Here the source has its neighbours along the outer loop:

    >>> transpose = Nest((0, 0), (Loop(64, (64, 1)), Loop(64, (1, 64))))
    >>> print(tiling(transpose, Epilogue("u32", ("u32",)), large=False).tile)
    8 loads of 4, transposed; 4 stores of 8
    """
    rows, lanes = (
        _transposing(nest, epilogue, large, wide)
        or (_dividing(nest, epilogue) if large else None)
        or _straight(nest, epilogue)
    )
    offsets = grid((nest.loops[k], range(n)) for k, n in (rows | lanes).items())
    offsets = offsets.reshape(prod(rows.values()), prod(lanes.values()), -1)
    run = lanes.get(len(nest.loops) - 1, 1)
    real = ((True,) * run + (False,) * nest.zeros) * (offsets.shape[1] // run)
    return from_offsets(offsets, real, rows | lanes)


def from_offsets(offsets: Offsets, real: tuple[bool, ...], box: Box) -> Tiling:
    """The tile that has these offsets, indexed by row, real lane and operand."""
    if len(real) <= NARROW and (np.diff(offsets[:, 0, 0]) == len(real)).all():
        real *= len(offsets)  # short rows, end to end: store them as one
        offsets = offsets.reshape(1, -1, offsets.shape[2])
    sources = [_fetch(offsets[..., k]) for k in range(1, offsets.shape[2])]
    if not sources:
        real = (False,) * len(real)
    tile = TileShape(len(offsets), real, tuple(fetch for fetch, _ in sources))
    return Tiling(tile, (offsets[:, 0, 0], *(lines for _, lines in sources)), box)


def _fetch(offsets: Offsets) -> tuple[Fetch, Offsets]:
    """Load each element once, in lines as long as they can be. So a broadcast operand
    is one short load, and a dense one a whole vector."""
    height, width = offsets.shape
    wanted = np.unique(offsets)
    runs = np.diff([-1, *np.flatnonzero(np.diff(wanted) != 1), len(wanted) - 1])
    if (
        min(height, width) > 1
        and len(wanted) == offsets.size
        and (np.diff(offsets, axis=0) == 1).all()
        and (height > NARROW or len(runs) > 1)
    ):
        return Fetch(width, height, None), offsets[0]
    length = int(np.gcd.reduce(runs))
    picks = tuple(map(tuple, np.searchsorted(wanted, offsets).tolist()))
    return Fetch(len(wanted) // length, length, picks), wanted[::length]


def _transposing(
    nest: Nest, epilogue: Epilogue, large: bool, wide: bool
) -> tuple[Box, Box] | None:
    """Rows and lanes, if a source has its neighbours along an outer loop."""
    last, row = len(nest.loops) - 1, nest.loops[-1]
    for source, (stride, bits) in enumerate(
        zip(row.strides, epilogue.bits, strict=False)
    ):
        if row.strides[0] != 1 or not source or (abs(stride) <= 1 and row.extent > 1):
            continue
        # Lines of 128 bits, paired up in registers of 256. More lines than that can
        # evict each other, and then it pays to use more of each before it goes.
        height = min(LANES, max(NARROW, 128 // bits))
        width = 2 * height
        if large and stride * bits % (4 * CRITICAL_STRIDE) == 0:
            height = max(height, 2 * NARROW)
        spills = not large and nest.size >= SPILLING and set(epilogue.bits) == {32}
        if wide and spills and stride * bits % CRITICAL_STRIDE:
            height, width = 2 * NARROW, LANES  # each store fills a cache line
        if epilogue.inverted and epilogue.bits[0] <= 8:
            # Four vectors pack into one, so a tile of fewer leaves lanes idle.
            width = max(width, LANES)
            if row.extent + nest.zeros <= NARROW:
                height = max(height, 2 * LANES // (row.extent + nest.zeros))
        if rows := _neighbours(nest, source, height, taken=[last]):
            apart = nest.loops[next(reversed(rows))].strides[0] * epilogue.bits[0]
            if large or (apart % CRITICAL_STRIDE == 0 and epilogue.bits[0] == 32):
                width = max(width, LANES)  # store whole cache lines
            return rows, _neighbours(nest, 0, width, taken=rows)
    return None


def _dividing(nest: Nest, epilogue: Epilogue) -> tuple[Box, Box] | None:
    """A tile of half a cache line, for adjoining rows that end halfway through one. A
    wider tile would step back into a finished line, and so could not stream it."""
    is_slow = epilogue.inverted or any(x.kind == "eltwise" for x in epilogue.stages)
    if len(nest.loops) < 2 or nest.zeros or is_slow or epilogue.bits[0] != 32:
        return None
    *_, rows, row = nest.loops
    dense = row.strides[0] == 1 and all(0 <= stride <= 1 for stride in row.strides)
    adjoining = rows.strides[0] == row.extent > HALF_LINE
    if dense and adjoining and row.extent % (2 * HALF_LINE) == HALF_LINE:
        return {}, {len(nest.loops) - 1: HALF_LINE}
    return None


def _straight(nest: Nest, epilogue: Epilogue) -> tuple[Box, Box]:
    """Lanes along the destination; and several rows, if one is very short."""
    row = nest.loops[-1]
    widest = max(*epilogue.bits, 32 if epilogue.stages else 8)
    run = row.extent if all(abs(stride) <= 1 for stride in row.strides) else 1
    most = min(RUN_BITS // widest, LANES * run)
    lanes = _neighbours(nest, 0, most, taken=[])
    width = (
        prod(lanes.values()) // row.extent * (row.extent + nest.zeros)
        if nest.zeros
        else prod(lanes.values())
    )
    k = len(nest.loops) - 1 - len(lanes)
    scales = epilogue.inverted if len(row.strides) > 1 else 0  # padding has no sources
    if scales and k >= 0 and row.strides[scales] and not nest.loops[k].strides[scales]:
        # A division takes as long as all the rest, so let several rows share it.
        return {k: _step(nest.loops[k].extent, NARROW)}, lanes
    if k < 0 or 2 * width > most:
        return {}, lanes
    return {k: _step(nest.loops[k].extent, min(NARROW, most // width))}, lanes


def _neighbours(nest: Nest, operand: int, most: int, taken: Iterable[int]) -> Box:
    """Up to `most` elements that lie side by side, from as many loops as it takes."""
    box: Box = {}
    width = 1
    for k in sorted(
        set(range(len(nest.loops))).difference(taken),
        key=lambda k: nest.loops[k].strides[operand],
    ):
        extent, strides = nest.loops[k]
        if strides[operand] == width and (not box or 2 * width <= most):
            zeros = nest.zeros if k == len(nest.loops) - 1 else 0
            box = {k: extent if zeros else _step(extent, most // width)} | box
            if box[k] < extent:
                break
            width *= extent + zeros
    return box


def _step(extent: int, most: int) -> int:
    """A power of two, so that few tiles need compiling. Three colours stay whole."""
    return 3 if extent == 3 <= most else 1 << min(extent, most).bit_length() - 1


def grid(loops: Iterable[tuple[Loop, Sequence[int]]]) -> Offsets:
    """The operands' offsets at each combination of these steps of these loops."""
    offsets = np.zeros((1, 1), np.int64)
    for loop, steps in loops:
        moves = np.multiply.outer(np.array(steps, np.int64), loop.strides)
        offsets = (offsets[:, None] + moves).reshape(-1, len(loop.strides))
    return offsets
