"""A shuffle of a blocked axis: each block of the result gathers its own lanes."""

from collections.abc import Iterator

import numpy as np

from tilebook.core.layout import offset_along
from tilebook.lowering import Declined
from tilebook.lowering.nest.loops import MAX_NESTS, Loop, Nest, added, nests
from tilebook.lowering.nest.moves import Move
from tilebook.lowering.nest.panels import MAX_PADDED_ROW, Panels, grouped
from tilebook.lowering.nest.tiles import from_offsets


def gathered_panels(move: Move, large: bool = False) -> Iterator[Panels]:
    """For a move with one shuffled axis: the other axes' nests, once for each block."""
    axis = max(move.axes, key=lambda axis: axis.groups)
    others = tuple(other for other in move.axes if other is not axis)
    if len(axis.digits) > 2:
        raise Declined("it only moves bits, and cannot apply scales")
    dst, src = axis.digits
    (_, block, stride), blocks = dst[0], dst[-1].extent
    if len(dst) != 2 or stride != 1 or any(other.padding for other in others):
        raise Declined("the shuffled axis is not the result's one innermost block")
    if block > MAX_PADDED_ROW or blocks > MAX_NESTS:
        raise Declined(
            f"it takes at most {MAX_NESTS} blocks of at most {MAX_PADDED_ROW}, "
            f"and the axis has {blocks} of {block}"
        )
    groups, size = axis.groups, axis.size // axis.groups
    for rest in nests(move._replace(axes=others)):
        for first in range(0, axis.size, block):
            lanes = [
                (
                    offset_along(dst, i),
                    offset_along(src, i % groups * size + i // groups),
                )
                for i in range(first, min(first + block, axis.size))
            ]
            real = tuple(lane < len(lanes) for lane in range(block))
            box = {len(rest.loops): len(lanes)}
            tiled = from_offsets(np.subtract([lanes], lanes[0]), real, box)
            # The tile covers this whole loop, so its strides are never taken.
            loops = (*rest.loops, Loop(len(lanes), (1, 1)))
            yield from grouped(
                Nest(added(rest.origins, lanes[0]), loops), tiled, move.epilogue, large
            )
