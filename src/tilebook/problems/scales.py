"""Finding scales: a reduction of each block to its range, and from that its scale."""

from dataclasses import dataclass

from tilebook.core import dtypes
from tilebook.core.dtypes import DType
from tilebook.core.granularity import Block, grid_of
from tilebook.core.layout import Layout
from tilebook.core.spec import Spec, check_room
from tilebook.problems import Problem


@dataclass(frozen=True)
class FindScales(Problem):
    """The destination holds the scales, in row-major order. Unless `symmetric`, a side
    result takes the zero points. The source may be empty, and is not quantized.

    `tilebook_reference.find_scales` is the definition. A block that holds NaN or
    infinity gets a scale that is not finite, and any zero point.
    """

    primitive = "scales"
    block: Block
    stored: str  # the type that the scales are for
    symmetric: bool


def describe(
    srcs: tuple[Spec, ...],
    out: None,
    block: Block,
    stored: DType,
    symmetric: bool,
    scale_type: DType,
) -> FindScales:
    (src,), name = srcs, dtypes.name(stored)
    dtypes.check_conversion(src.dtype, stored)
    dst = Spec(Layout(grid_of(src.layout.shape, block)), scale_type)
    check_room(dst, "the table of scales")
    byte = dtypes.BY_NAME["u8" if name.startswith("u") else "s8"]
    zero_points = () if symmetric else (Spec(dst.layout, byte),)
    return FindScales(srcs, dst, block, name, symmetric, side_results=zero_points)
