"""Element types, under NumPy's names and oneDNN's."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]

# The types that convert to each other. Any other plain NumPy type only moves.
BY_NAME: dict[str, DType] = {
    name: np.dtype(scalar)
    for name, scalar in {
        "f64": np.float64,
        "f32": np.float32,
        "f16": np.float16,
        "bf16": ml_dtypes.bfloat16,
        "f8_e4m3": ml_dtypes.float8_e4m3fn,
        "f8_e5m2": ml_dtypes.float8_e5m2,
        "f4_e2m1": ml_dtypes.float4_e2m1fn,
        "e8m0": ml_dtypes.float8_e8m0fnu,
        "s64": np.int64,
        "u64": np.uint64,
        "s32": np.int32,
        "u32": np.uint32,
        "s16": np.int16,
        "u16": np.uint16,
        "s8": np.int8,
        "u8": np.uint8,
        "s4": ml_dtypes.int4,
        "u4": ml_dtypes.uint4,
        "bool": np.bool_,
    }.items()
}
NAMES: dict[DType, str] = {dtype: name for name, dtype in BY_NAME.items()}
_FOUR_BIT = frozenset(BY_NAME[name] for name in ("s4", "u4", "f4_e2m1"))


def resolve(dtype: Any, argument: str = "dtype") -> DType:
    """The NumPy dtype meant. oneDNN's names win: "u8" is one byte, not eight."""
    if isinstance(dtype, str) and dtype in BY_NAME:
        return BY_NAME[dtype]
    way_out = f"Pass a NumPy dtype, its name, or one of {' '.join(BY_NAME)}."
    if dtype is None:
        raise TypeError(f"{argument} is None, but a type is needed. {way_out}")
    # PyTorch's types print as "torch." and the name that NumPy or ml_dtypes has.
    from_torch = type(dtype).__module__ == "torch" and type(dtype).__name__ == "dtype"
    spelled = str(dtype).removeprefix("torch.") if from_torch else dtype
    try:
        resolved: DType = np.dtype(spelled)
    except (TypeError, ValueError, SyntaxError):
        error = ValueError if isinstance(dtype, str) else TypeError
        raise error(f"{argument}={dtype!r} is not a type. {way_out}") from None
    if resolved.hasobject or resolved.subdtype or not resolved.itemsize:
        raise TypeError(
            f"{argument} has the type {resolved}, which is not one value of fixed "
            "size. Convert it to a numeric type with astype."
        )
    return resolved


def name(dtype: DType) -> str:
    """oneDNN's name where there is one, else NumPy's."""
    return NAMES.get(dtype) or str(dtype)


def bits(dtype: DType) -> int:
    """The width in memory. ml_dtypes spends a byte on four bits; tensors do not."""
    return 4 if dtype in _FOUR_BIT else 8 * dtype.itemsize


BITS: dict[str, int] = {name: bits(dtype) for name, dtype in BY_NAME.items()}


def integer_range(type_name: str) -> tuple[int, int] | None:
    """The lowest and highest value of an integer type; None for a float."""
    if type_name == "bool":
        return 0, 1
    if type_name[0] not in "su":
        return None
    count = 1 << int(type_name[1:])
    return (0, count - 1) if type_name[0] == "u" else (-count // 2, count // 2 - 1)


def largest(type_name: str) -> float:
    """The largest finite value of a type."""
    if limits := integer_range(type_name):
        return float(limits[1])
    return float(ml_dtypes.finfo(BY_NAME[type_name]).max)  # type: ignore[no-untyped-call]


def check_conversion(src: DType, dst: DType) -> None:
    if src != dst and not (src in NAMES and dst in NAMES):
        raise TypeError(
            f"cannot convert {name(src)} to dtype {name(dst)}: conversions are "
            f"between {' '.join(BY_NAME)}. Keep the type, or convert with NumPy's "
            "astype."
        )
