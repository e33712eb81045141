"""The ranges and the density with which benchdnn fills the operands of brgemm."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tilebook.core import dtypes
from tilebook.testing.gemm_types import natural

Range = tuple[int, int]
_T = TypeVar("_T")

# The ranges of src and of the weights.
_INPUTS = {
    "f32": ((-64, 64), (-128, 128)),
    "bf16": ((-4, 4), (-8, 8)),
    "f16": ((-4, 4), (-2, 2)),
    "f8_e5m2": ((-2, 2), (-1, 1)),
    "f8_e4m3": ((-2, 2), (-1, 1)),
    "s8": ((-4, 4), (-4, 4)),
    "u8": ((0, 8), (0, 138)),
}
# The range of the old destination, and the binary digits that the type holds.
_OUTPUTS = {
    "f32": ((-8, 8), 24),
    "bf16": ((-8, 8), 8),
    "f16": ((-4, 4), 11),
    "f8_e5m2": ((-2, 2), 3),
    "f8_e4m3": ((-2, 2), 4),
    "s8": ((-4, 4), 7),
    "u8": ((0, 8), 8),
    "s32": ((-128, 128), 24),
}


@dataclass(frozen=True)
class FillConfig:
    """How benchdnn fills one problem. Each range is of whole numbers, ends included.

    Attributes:
        src_range: The elements of A that are drawn; the others are 0.
        wei_range: The elements of B.
        bias_range: The elements of the bias.
        dst_range: What the destination holds before the call.
        safe_n_acc: How many of the largest products fit the destination's digits.
        density: The chance that an element of A is drawn. It is None where
            `safe_n_acc` is 0, for which benchdnn has no fill.
    """

    src_range: Range
    wei_range: Range
    bias_range: Range
    dst_range: Range
    safe_n_acc: int
    density: float | None


def fill_config(
    src: Any, wei: Any, dst: Any, k: int, *, bias: Any = "f32"
) -> FillConfig:
    """The fill that oneDNN 3.7's benchdnn gives a brgemm with no attributes.

    It bounds the *expected* number of terms in a sum, so sums are only likely to be
    exact in `dst`. Those of `exact_data` always are.

    Args:
        src: The type of A.
        wei: The type of B.
        dst: The type of the product.
        k: The length of each sum.
        bias: The type of the bias.

    >>> fill = fill_config("bf16", "bf16", "bf16", k=64)
    >>> fill.src_range, fill.wei_range, fill.safe_n_acc, fill.density
    ((-4, 4), (-8, 8), 8, 0.125)
    """
    src, (src_range, _) = _look_up(_INPUTS, src, "src")
    wei, (_, wei_range) = _look_up(_INPUTS, wei, "wei")
    dst, (dst_range, digits) = _look_up(_OUTPUTS, dst, "dst")
    bias, _ = _look_up(_OUTPUTS, bias, "bias")
    k = natural(k, "k")
    if src == wei == "u8":
        src_range = (0, 1)
        wei_range = wei_range if dst in ("f32", "s32") else (0, 8)
    safe_n_acc = 2**digits // (src_range[1] * wei_range[1])
    # With one-byte weights, too many terms are drawn on purpose, to reach saturation.
    excess = 3 if dtypes.BY_NAME[wei].itemsize == 1 and dst != "s32" else 1
    share = np.float32(safe_n_acc) / np.float32(max(k, 1)) * np.float32(excess)
    density = min(1.0, float(share)) if safe_n_acc else None
    bias_range = (0, 8) if bias == "u8" else (-8, 8)
    return FillConfig(src_range, wei_range, bias_range, dst_range, safe_n_acc, density)


def _look_up(table: dict[str, _T], dtype: Any, argument: str) -> tuple[str, _T]:
    name = dtypes.name(dtypes.resolve(dtype, argument))
    if name not in table:
        raise ValueError(
            f"{argument} is {name}, for which benchdnn's brgemm has no fill. Pass one "
            f"of {' '.join(table)}, or use exact_data."
        )
    return name, table[name]
