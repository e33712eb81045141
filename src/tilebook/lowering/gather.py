"""A shuffle of a blocked axis: each block of the result gathers its own lanes."""

from collections.abc import Iterator

import numpy as np

from tilebook.core.layout import offset_along
from tilebook.lowering import Declined
from tilebook.lowering.moves import Move
from tilebook.lowering.nest import MAX_NESTS, Loop, Nest, nests
from tilebook.lowering.tiles import MAX_PADDED_ROW, Offsets, Panels, Tile, cut


def gathered_panels(move: Move) -> Iterator[Panels]:
    """For a move with one shuffled axis: the other axes' nest, once for each block."""
    axis = max(move.axes, key=lambda axis: axis.groups)
    others = tuple(other for other in move.axes if other is not axis)
    (_, block, stride), *outer = axis.dst
    if len(outer) != 1 or stride != 1 or any(other.padding for other in others):
        raise Declined("the shuffled axis is not the result's one innermost block")
    if block > MAX_PADDED_ROW or outer[0].extent > MAX_NESTS:
        raise Declined(
            f"it takes at most {MAX_NESTS} blocks of at most {MAX_PADDED_ROW}, "
            f"and the axis has {outer[0].extent} of {block}"
        )
    size = axis.size // axis.groups
    for rest in nests(move._replace(axes=others)):
        for first in range(0, axis.size, block):
            taken = range(first, min(first + block, axis.size))
            sources = (i % axis.groups * size + i // axis.groups for i in taken)
            lanes = np.array([offset_along(axis.src, i) for i in sources])
            nest = Nest(
                rest.src + int(lanes[0]),
                rest.dst + offset_along(axis.dst, first),
                (*rest.loops, Loop(len(lanes), 0, 1)),
            )
            tile = _tile(lanes, block, axis.groups)
            src_lines, box = (
                lanes[: tile.loads] - lanes[0],
                {len(rest.loops): len(lanes)},
            )
            yield from cut(nest, tile, src_lines, np.zeros(1, int), box, move.epilogue)


def _tile(lanes: Offsets, block: int, groups: int) -> Tile:
    """One load for each group if its lanes are neighbours; else one for each lane."""
    count = len(lanes)
    real = (True,) * count + (False,) * (block - count)
    if count % groups == 0 and (lanes[groups:] - lanes[:-groups] == 1).all():
        return Tile(groups, count // groups, 1, real, transposed=True, packed_dst=True)
    return Tile(count, 1, 1, real)
