"""The epilogue in registers: from the sources' words to the destination's."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from tilebook.backends.numba.epilogue.eltwise import ELTWISE
from tilebook.backends.numba.intrinsics import constant
from tilebook.core import dtypes
from tilebook.lowering.epilogue import Epilogue, Stage
from tilebook.simd._emit import convert
from tilebook.simd._emit.llvm import F32, F64, I32, I64
from tilebook.simd._emit.vec import Vec


class Picked(Vec):
    """Lanes that repeat those of a shorter load, as a scale's do."""

    def __init__(self, loaded: Vec, picks: Sequence[int]) -> None:
        super().__init__(loaded.builder, loaded.pick(picks).value)
        self.loaded, self.picks = loaded, picks


def _once(function: Callable[[Vec], Vec], x: Vec) -> Vec:
    """Work on what was loaded, not on each copy. The rows of a tile then emit the same
    instructions, of which LLVM keeps one set."""
    return function(x.loaded).pick(x.picks) if isinstance(x, Picked) else function(x)


def _flag(condition: Vec, like: Vec) -> Vec:
    return like.like(0).where(condition, 1)


BINARY: dict[str, Callable[[Vec, Vec], Vec]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "min": Vec.minimum,
    "max": Vec.maximum,
    "ge": lambda a, b: _flag(a >= b, a),
    "gt": lambda a, b: _flag(a > b, a),
    "le": lambda a, b: _flag(b >= a, a),
    "lt": lambda a, b: _flag(a < b, a),
    "eq": lambda a, b: _flag(a.equals(b), a),
    "ne": lambda a, b: a.like(1).where(a.equals(b), 0),
    "prelu": lambda a, b: (a * b).where(a > 0, a),
}


def run_epilogue(words: Sequence[Vec], epilogue: Epilogue, parameters: Any) -> Vec:
    """`words` has a vector for each source; `parameters` points at doubles."""
    if not epilogue.stages:
        return words[0]
    builder, lanes = words[0].builder, words[0].lanes

    def stored(k: int) -> Vec:
        return _once(lambda x: convert.to_f32(x, epilogue.sources[k]), words[k])

    def inverse(k: int) -> Vec:
        def invert(x: Vec) -> Vec:
            x = convert.to_f32(x, epilogue.sources[k])
            return x.like(1) / x

        return _once(invert, words[k])

    def source(stage: Stage) -> Vec:
        x = stored(stage.source)
        x = x - stored(stage.zero_point) if stage.zero_point else x
        x = x * stored(stage.scale) if stage.scale else x
        return x + stored(stage.offset) if stage.offset else x

    def number(k: int) -> Vec:
        double = builder.bitcast(
            constant(builder, parameters, k), ir.VectorType(F64, 1)
        )
        return Vec(builder, double).cast("fptrunc", F32).pick([0] * lanes)

    current = epilogue.sources[0]
    v = convert.typed(words[0], current)
    for stage in epilogue.stages:
        kind, name, k, p, swapped, *_ = stage
        if name == "mul_inverse":
            v *= inverse(k)
        elif kind == "tensor":
            v = BINARY[name](v, source(stage))
        elif kind == "number":
            v = BINARY[name](number(p), v) if swapped else BINARY[name](v, number(p))
        elif kind == "eltwise":
            v = ELTWISE[name](v, number(p), number(p + 1))
        elif kind == "sum":
            scale = number(p)
            v = (v + scale * (source(stage) - number(p + 1))).where(scale.equals(0), v)
        elif kind == "partial":
            v += number(p) * source(stage)
        elif kind == "rint":
            v = v.apply("rint")
        elif kind == "saturate":
            v = v.clip(-dtypes.largest(name), dtypes.largest(name))
        elif kind == "wrapping":
            other = convert.to_s32(words[k], epilogue.sources[k])
            v = BINARY[name](v.resize(32, signed=current[0] == "s"), other)
            current = "s32"
        else:
            v, current = convert.CONVERSIONS[kind](v, current, name), name
    bits = max(epilogue.bits[0], 8)
    return (
        v.cast("bitcast", I64 if bits == 64 else I32) if v.is_float else v.resize(bits)
    )
