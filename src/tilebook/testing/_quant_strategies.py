"""Hypothesis strategies for scales, zero points and offsets, as plain data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.typing import NDArray

from tilebook.core import dtypes
from tilebook.core.granularity import Block, grid_of
from tilebook.core.quant import Quant
from tilebook.core.quant_checks import CONVENTIONS, OFFSET_TYPES, SCALE_TYPES
from tilebook.testing._strategies import Shape

# Whole axes, single indices, the usual groups, and some that leave a short last one.
_GROUPS = (None, 1, None, 1, 2, 16, 32, 3, 5)


@dataclass(frozen=True)
class QuantCase:
    """The tables have the shape of their grids."""

    scale: NDArray[Any]
    block: Block
    zero_point: NDArray[Any]
    zero_point_block: Block
    convention: str
    saturate: bool
    offset: NDArray[Any] | None = None

    @property
    def quant(self) -> Quant:
        own: dict[str, Any] = {}
        if (block := self.zero_point_block) != self.block:
            own["zero_point_mask"] = sum(1 << a for a, n in enumerate(block) if n)
            own["zero_point_groups"] = tuple(n or 1 for n in block)
        how: dict[str, Any] = {"convention": self.convention, "saturate": self.saturate}
        how["offset"] = self.offset
        return Quant(self.scale, self.zero_point, block=self.block, **own, **how)


def blocks(shape: Shape) -> st.SearchStrategy[Block]:
    return st.tuples(*(st.sampled_from(_GROUPS) for _ in shape))


@st.composite
def quant_cases(
    draw: st.DrawFn,
    shape: Shape,
    dtype: str,
    scale_type: str | None = None,
    offsets: bool = True,
) -> QuantCase:
    """No scale is 0. A third are powers of two, under which values land on ties."""
    block = draw(blocks(shape))
    scale_type = scale_type or draw(st.sampled_from(SCALE_TYPES))
    rng, grid = np.random.default_rng(draw(seeds())), grid_of(shape, block)
    scale = 2.0 ** rng.integers(-4, 4, grid)
    if scale_type != "e8m0":
        scale *= np.where(rng.random(grid) < 1 / 3, 1, rng.uniform(1, 2, grid))
        scale *= rng.choice((1, -1), grid) if draw(st.booleans()) else 1
    points: NDArray[Any] = np.zeros((1,) * len(shape), np.int32)
    own_block: Block = (None,) * len(shape)
    if (limits := dtypes.integer_range(dtype)) and draw(st.booleans()):
        own_block = draw(st.just(block) | blocks(shape))
        low, high = max(limits[0], -1000), min(limits[1], 1000)
        points = rng.integers(low, high + 1, grid_of(shape, own_block))
        points = points.astype(dtypes.BY_NAME[draw(st.sampled_from(("s32", dtype)))])
    offset = None
    if offsets and draw(st.booleans()):
        offset_type = dtypes.BY_NAME[draw(st.sampled_from(OFFSET_TYPES))]
        offset = np.asarray(rng.uniform(-4, 4, grid), np.float32).astype(offset_type)
    return QuantCase(
        np.asarray(scale, np.float32).astype(dtypes.BY_NAME[scale_type]),
        block,
        np.asarray(points),
        own_block,
        draw(st.sampled_from(CONVENTIONS)),
        draw(st.booleans()),
        offset,
    )


def seeds() -> st.SearchStrategy[int]:
    return st.integers(0, 2**16)
