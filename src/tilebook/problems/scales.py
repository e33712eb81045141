"""Finding scales: a reduction of each block to its range, and from that its scale."""

from dataclasses import dataclass
from functools import lru_cache

from tilebook.core import dtypes
from tilebook.core.building import cached_property
from tilebook.core.dtypes import DType
from tilebook.core.granularity import Block, grid_of
from tilebook.core.layout import Layout
from tilebook.core.spec import Spec, check_room
from tilebook.problems import Problem


@dataclass(frozen=True)
class FindScales(Problem):
    """The destination holds the scales, in row-major order. Unless `symmetric`, a last
    buffer takes the zero points. The source may be empty, and is not quantized.

    `tilebook_reference.find_scales` is the definition. A block that holds NaN or
    infinity gets a scale that is not finite, and any zero point.
    """

    primitive = "scales"
    block: Block
    stored: str  # the type that the scales are for
    symmetric: bool

    @cached_property
    def specs(self) -> tuple[Spec, ...]:
        byte = dtypes.BY_NAME["u8" if self.stored[0] == "u" else "s8"]
        zero_points = [] if self.symmetric else [Spec(self.dst.layout, byte)]
        return self.dst, *self.srcs, *zero_points


@lru_cache(maxsize=256)  # making a Layout takes longer than a small search
def describe(
    src: Spec, block: Block, stored: DType, symmetric: bool, scale_type: DType
) -> FindScales:
    dtypes.check_conversion(src.dtype, stored)
    dst = Spec(Layout(grid_of(src.layout.shape, block)), scale_type)
    check_room(dst, "the table of scales")
    return FindScales((src,), dst, block, dtypes.name(stored), symmetric)
