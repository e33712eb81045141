"""The epilogue: what happens to a value between its load and its store."""

from typing import Literal, NamedTuple

from tilebook.core import dtypes
from tilebook.core.dtypes import DType


class Stage(NamedTuple):
    """One step on a value in a register, which leaves it with the type `to`.

    widen    any type to f32; an integer or f32 to f64
    round    f32 or f64 to an integer; f32 to a narrower float; f64 to f32
    clamp    integer to integer, saturating
    nonzero  an integer, f32 or f64 to bool
    """

    kind: Literal["widen", "round", "clamp", "nonzero"]
    to: str


class Epilogue(NamedTuple):
    """Types go by name, so that this is plain data that can key a kernel on disk."""

    src: str
    stages: tuple[Stage, ...]
    dst: str

    @property
    def src_bits(self) -> int:
        return dtypes.bits(dtypes.BY_NAME[self.src])

    @property
    def dst_bits(self) -> int:
        return dtypes.bits(dtypes.BY_NAME[self.dst])


def epilogue(src: DType, dst: DType) -> Epilogue:
    """Within one type no stage runs, and elements move as unsigned words."""
    if src == dst:
        bits = dtypes.bits(src)
        word = f"u{min(bits & -bits, 64)}"
        return Epilogue(word, (), word)
    source, target = dtypes.name(src), dtypes.name(dst)
    return Epilogue(source, _conversion(source, target), target)


def _conversion(src: str, dst: str) -> tuple[Stage, ...]:
    from_integer, to_integer = dtypes.integer_range(src), dtypes.integer_range(dst)
    if from_integer and to_integer:
        return (Stage("nonzero" if dst == "bool" else "clamp", dst),)
    stages = []
    if src not in ("f32", "f64") and not (from_integer and dst == "f64"):
        stages.append(Stage("widen", "f32"))
    if src == "f64" and not to_integer:
        stages.append(Stage("round", "f32"))
    if dst == "f64":
        stages.append(Stage("widen", "f64"))
    elif dst != "f32":
        stages.append(Stage("nonzero" if dst == "bool" else "round", dst))
    return tuple(stages)
