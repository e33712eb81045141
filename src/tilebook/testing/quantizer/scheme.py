"""What a quantizer takes and promises: the arguments of `check_quantize`, checked."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.core.dtypes import DType
from tilebook.core.granularity import Block
from tilebook.testing.gemm_types import largest, whole_range

Matrix = NDArray[Any]
Shape = tuple[int, ...]
OUTPUTS = ("out", "out_scale", "out_zero_point")
NAMES = ("x", "rows", "columns", "scale", "zero_point", *OUTPUTS)


class Tables(NamedTuple):
    """A scale and a zero point for each block, in f32."""

    scale: Matrix
    zero_point: Matrix


@dataclass(frozen=True)
class Scheme:
    arguments: tuple[str, ...]
    dtype: DType
    block: Block
    symmetric: bool
    scale_dtype: DType
    convention: str | None
    multiples: Shape

    @property
    def finds_scales(self) -> bool:
        return "scale" not in self.arguments

    @property
    def takes_out(self) -> bool:
        return "out" in self.arguments

    @property
    def steps(self) -> np.float32:
        """How many times its scale a block's `reach` may be."""
        lowest = 0 if self.symmetric else whole_range(self.dtype)[0]
        return np.float32(largest(self.dtype) - lowest)

    def ranges(self, x: Matrix) -> tuple[Matrix, Matrix]:
        """The lowest and the highest value of each block."""
        low = high = x
        for axis, size in enumerate(self.block):
            starts = np.arange(0, x.shape[axis], size or x.shape[axis])
            low = np.minimum.reduceat(low, starts, axis)
            high = np.maximum.reduceat(high, starts, axis)
        return low, high

    def reach(self, x: Matrix) -> Matrix:
        """What each block's scale must cover."""
        low, high = self.ranges(x)
        low, high = np.minimum(low, 0), np.maximum(high, 0)
        return np.asarray(np.maximum(high, -low) if self.symmetric else high - low)

    def spread(self, table: Matrix, shape: Shape) -> Matrix:
        return ref.spread(table, shape, self.block)

    def tables_for(self, x: Matrix) -> Tables:
        """Those that `tb.quantize` finds."""
        found = ref.find_scales(
            x, self.dtype, self.block, self.symmetric, self.scale_dtype
        )
        return Tables(*(table.astype(np.float32) for table in found))
