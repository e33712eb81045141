"""The epilogue: what happens to a value between its load and its store."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tilebook.core import dtypes
from tilebook.core.chain import Chain
from tilebook.core.dtypes import DType


class Stage(NamedTuple):
    """One step on a value in a register. A conversion is named after its result:

    widen    any type to f32; an integer or f32 to f64
    round    f32 or f64 to an integer; f32 to a narrower float; f64 to f32
    clamp    integer to integer, saturating
    nonzero  an integer, f32 or f64 to bool

    The other kinds are the steps of a chain, in f32. They widen what they read.
    """

    kind: Literal[
        "widen", "round", "clamp", "nonzero", "tensor", "number", "eltwise", "sum"
    ]
    name: str
    source: int = 0  # the one that "tensor" or "sum" reads
    parameter: int = 0  # the first of those it takes
    swapped: bool = False


class Epilogue(NamedTuple):
    """The value starts as that of the first source. Types go by name, so that this is
    plain data that can key a kernel on disk."""

    dst: str
    sources: tuple[str, ...] = ()  # none if only padding is written
    stages: tuple[Stage, ...] = ()
    parameters: int = 0

    @property
    def bits(self) -> tuple[int, ...]:
        """The width of each operand: the destination, then the sources."""
        return tuple(dtypes.bits(dtypes.BY_NAME[x]) for x in (self.dst, *self.sources))


def epilogue(srcs: Sequence[DType], dst: DType, chain: Chain = ()) -> Epilogue:
    """If the chain has a sum, the destination itself is added as the last source."""
    if not chain and srcs[0] == dst:  # no stage runs: elements move as unsigned words
        bits = dtypes.bits(dst)
        word = f"u{min(bits & -bits, 64)}"
        return Epilogue(word, (word,))
    sources, target = tuple(map(dtypes.name, srcs)), dtypes.name(dst)
    if not chain:
        return Epilogue(target, sources, _conversion(sources[0], target))
    stages, source, parameter = [], 0, 0
    for step in chain:
        source += step.kind == "tensor"
        read = {"tensor": source, "sum": len(srcs)}.get(step.kind, 0)
        stages.append(Stage(step.kind, step.name, read, parameter, step.swapped))
        parameter += step.parameters
    if any(step.kind == "sum" for step in chain):
        sources += (target,)
    up, down = _conversion(sources[0], "f32"), _conversion("f32", target)
    return Epilogue(target, sources, (*up, *stages, *down), parameter)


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
