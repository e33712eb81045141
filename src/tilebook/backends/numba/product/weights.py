"""The layout in which the micro-kernel reads weights where they lie."""

from tilebook.backends.numba.product import levels
from tilebook.core import dtypes


def weight_blocks(
    stored: str, source: str | None, depthwise: bool, grouped: bool
) -> tuple[int, int]:
    """The columns of a strip, and how many k of one column lie together.
    `grouped` weights are for the kernels of that name, which read words of 32 bits."""
    dots = [dot for dot in levels.level().dots if not dot.is_amx]
    width, bits = dots[0].width, dtypes.BITS[stored]
    if depthwise or bits == 4:
        return width, 1 if depthwise else 8
    integers = all(dtypes.integer_range(name or stored) for name in (stored, source))
    if grouped and stored in ("s8", "u8"):
        return width, 4
    wanted = {"s8": ("s8", "s16"), "u8": ("s16",)}.get(stored, ()) if integers else ()
    if stored == "bf16" == (source or stored):
        wanted = ("bf16",)
    return width, next((dot.group for dot in dots if dot.b in wanted), 1)
