"""Emitted IR that a subroutine can call, for what `simd` cannot say: a conversion, the
epilogue, or an instruction of one CPU."""

from collections.abc import Callable
from typing import Any, TypeAlias

from numba import types
from numba.core import cgutils

from tilebook.backends.numba.subroutines import Known, define
from tilebook.simd._definitions import Argument, packed
from tilebook.simd._emit.llvm import I64
from tilebook.simd._emit.vec import Variable, Vec
from tilebook.simd._numba_types import TileType, VectorType
from tilebook.simd._rules import Kind

# A `simd.tile`, and a vector. Operations get them as a list of Variables, and a Vec.
Registers: TypeAlias = Any
Vector: TypeAlias = Any


def operation(result: Any = types.none) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *arguments)` callable, without the builder, in a subroutine.

    `result` is a type of Numba, or a function that gives one, or a vector's Kind, from
    the first argument: a known record, or another vector's Kind.
    """

    def result_type(*given: Any) -> Any:
        if isinstance(result, types.Type):
            return result
        first = given[0].value if isinstance(given[0], Known) else given[0].kind
        kind = result(first)
        return VectorType(kind) if isinstance(kind, Kind) else kind

    def wrap(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            typed = zip(signature.args, values, strict=True)
            given = (_plain(Argument(context, builder, *x)) for x in typed)
            return _of_numba(
                context, builder, signature.return_type, emit(builder, *given)
            )

        define(emit, result_type, lower)
        return emit

    return wrap


class _Register(Variable):
    def __init__(self, builder: Any, row: Any) -> None:
        (vector,) = row.type.pointee.elements
        self.builder, self.cell = builder, builder.bitcast(row, vector.as_pointer())


def registers_at(builder: Any, tile: Any, count: int) -> list[Variable]:
    return [_Register(builder, builder.gep(tile, [I64(n)])) for n in range(count)]


def _plain(x: Argument) -> Any:
    builder = x.builder
    if isinstance(x.type, Known):
        return x.type.value
    if isinstance(x.type, VectorType):
        return x.vector()
    if isinstance(x.type, TileType):
        return registers_at(builder, x.value, x.type.rows)
    if isinstance(x.type, types.BaseNamedTuple):
        return x.type.instance_class(*cgutils.unpack_tuple(builder, x.value))
    return x.value


def _of_numba(context: Any, builder: Any, kind: Any, x: Any) -> Any:
    if isinstance(x, Vec):
        return packed([x])
    if isinstance(x, tuple):
        items = (
            _of_numba(context, builder, *item) for item in zip(kind, x, strict=True)
        )
        return context.make_tuple(builder, kind, list(items))
    return context.get_dummy_value() if x is None else x
