"""The types of a matrix product, and the whole numbers that each one holds."""

from typing import Any, NamedTuple

import ml_dtypes

from tilebook.core import dtypes
from tilebook.core.arguments import integer
from tilebook.core.dtypes import DType

F32_LIMIT = 2**24  # f32 holds every whole number up to here, and not the next
_NUMBERS = tuple(name for name in dtypes.BY_NAME if name not in ("e8m0", "bool"))


class GemmTypes(NamedTuple):
    """The types of A, B and their product."""

    src: DType
    wei: DType
    dst: DType

    def __str__(self) -> str:
        return "{} x {} -> {}".format(*map(dtypes.name, self))


def gemm_types(src: Any, wei: Any, dst: Any) -> GemmTypes:
    """Without `wei` it is `src`. Without `dst` it is the accumulator's type."""
    a = _number_type(src, "src")
    b = a if wei is None else _number_type(wei, "wei")
    if dst is None:
        dst = "s32" if is_integer(a) and is_integer(b) else "f32"
    return GemmTypes(a, b, _number_type(dst, "dst"))


def _number_type(value: Any, argument: str) -> DType:
    dtype = dtypes.resolve(value, argument)
    if dtypes.name(dtype) not in _NUMBERS:
        raise TypeError(
            f"{argument} is {dtypes.name(dtype)}, which is not a type for a matrix "
            f"product. Pass one of {' '.join(_NUMBERS)}."
        )
    return dtype


def natural(value: Any, argument: str) -> int:
    number = integer(value, argument)
    if number < 0:
        raise ValueError(f"{argument}={number} is negative. Pass 0 or more.")
    return number


def is_integer(dtype: DType) -> bool:
    return dtypes.integer_range(dtypes.name(dtype)) is not None


def whole_range(dtype: DType) -> tuple[int, int]:
    """The longest run of whole numbers around 0 that the type holds with no gap.

    >>> [whole_range(dtypes.BY_NAME[name]) for name in ("u8", "bf16", "f4_e2m1")]
    [(0, 255), (-256, 256), (-4, 4)]
    """
    if limits := dtypes.integer_range(dtypes.name(dtype)):
        return limits
    top = 2 << int(float_info(dtype).nmant)
    return -top, top


def largest(dtype: DType) -> float:
    """The largest finite value."""
    return whole_range(dtype)[1] if is_integer(dtype) else float(float_info(dtype).max)


def has_nan(dtype: DType) -> bool:
    return not is_integer(dtype) and dtypes.name(dtype) != "f4_e2m1"


def float_info(dtype: DType) -> Any:
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
