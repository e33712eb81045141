"""Each operation in compiled code: its rule, and then the IR that it becomes."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from tilebook.simd import _functions, _rules
from tilebook.simd._addresses import address, places_of
from tilebook.simd._definitions import (
    Argument,
    Code,
    define_function,
    define_method,
    define_operator,
    keep_in_place,
    packed,
    scalar_type,
)
from tilebook.simd._emit import convert, dots, llvm, masked, vec
from tilebook.simd._emit.llvm import I32, I64
from tilebook.simd._emit.lookup import lookup
from tilebook.simd._emit.vec import Vec
from tilebook.simd._lanewise import FOLDS, FUNCTIONS, OPERATORS, Lanewise
from tilebook.simd._numba_types import TileType, VectorType, llvm_type
from tilebook.simd._rules import Kind, Operand
from tilebook.simd._vector import Vector


def _piece_by_piece(emit: Callable[..., Vec], kind: Kind) -> Callable[..., list[Vec]]:
    return lambda *arguments: list(map(emit, *(x.pieces(kind) for x in arguments)))


def _lanewise(operation: Lanewise, *operands: Operand) -> Code:
    kind, result = operation.kinds(*operands)
    return Code(result, _piece_by_piece(operation.emitter(kind.dtype), kind))


def _where(*operands: Operand) -> Code:
    kind = _rules.where(*operands)
    return Code(kind, _piece_by_piece(lambda mask, x, y: y.where(mask, x), kind))


def _load(*operands: Operand) -> Code:
    kind = _rules.load(*operands)

    def emit(
        array: Argument, index: Argument, _: Argument, count: Argument, fill: Argument
    ) -> list[Vec]:
        places = places_of("simd.load", array, index, kind, count)
        return list(map(masked.load, places, fill.pieces(kind)))

    return Code(kind, emit)


def _store(*operands: Operand) -> Code:
    kind = _rules.store(*operands)

    def emit(
        array: Argument, index: Argument, v: Argument, count: Argument, stream: Argument
    ) -> None:
        places = places_of("simd.store", array, index, kind, count)
        never = stream.type == types.literal(False)
        for place, piece in zip(places, v.pieces(), strict=True):
            masked.store(place, piece, None if never else stream.cast(types.boolean))

    return Code(types.none, emit)


def _prefetch(*operands: Operand) -> Code:
    _rules.place("simd.prefetch", *operands)

    def emit(array: Argument, index: Argument) -> None:
        builder = array.builder
        llvm.prefetch(builder, builder.ptrtoint(address(array, index), I64))

    return Code(types.none, emit)


def _full(*operands: Operand) -> Code:
    kind = _rules.full(*operands)
    return Code(kind, lambda lanes, value, dtype: value.pieces(kind))


def _arange(*operands: Operand) -> Code:
    kind = _rules.arange(*operands)
    numbers = _functions.arange(kind.lanes, kind.dtype)._values.tolist()
    element = llvm_type(kind).elements[0].element
    constant = ir.VectorType(element, kind.lanes)(numbers)
    return Code(kind, lambda lanes, _: Vec(lanes.builder, constant))


def _tile(*operands: Operand) -> Code:
    rows, kind = _rules.tile(*operands)

    def emit(first: Argument, *_: Argument) -> Any:
        builder, row = first.builder, llvm_type(kind)
        cells = cgutils.alloca_once(builder, ir.ArrayType(row, rows), zfill=True)
        cells.align = 64  # a cache line, in case the tile stays in memory
        return builder.bitcast(cells, row.as_pointer())

    return Code(TileType(rows, kind), emit)


def _row_address(tile: Argument, row: Argument) -> Any:
    at = row.cast(types.intp)
    if tile.context.enable_boundscheck:
        cgutils.do_boundscheck(tile.context, tile.builder, at, I64(tile.type.rows))
    return tile.builder.gep(tile.value, [at], inbounds=True)


def _get_row(tile: TileType, row: Operand) -> Code:
    _rules.tile_row(tile.rows, row)
    return Code(tile.kind, lambda tile, row: tile.builder.load(_row_address(tile, row)))


def _set_row(tile: TileType, row: Operand, v: Operand) -> Code:
    _rules.tile_row(tile.rows, row)
    kind = _rules.common("a tile", [tile.kind, v], _rules.NUMBERS)

    def emit(tile: Argument, row: Argument, v: Argument) -> None:
        tile.builder.store(packed(v.pieces(kind)), _row_address(tile, row))

    return Code(types.none, emit)


def _pick(v: Operand, lanes: Operand, other: Operand) -> Code:
    kind = _rules.pick(v, lanes, other)

    def emit(v: Argument, lanes: Argument, second: Argument) -> Vec:
        table = v.vector() if other is None else vec.join([v.vector(), second.vector()])
        if isinstance(lanes.type, VectorType):
            return lookup(table, lanes.vector().resize(32))
        if all(isinstance(x, types.IntegerLiteral) for x in lanes.type):
            return table.pick(x.literal_value for x in lanes.type)
        numbers = [vec.splat(v.builder, x, 1) for x in lanes.integers()]
        return lookup(table, vec.join(numbers).resize(32))

    return Code(kind, emit)


def _zip(name: str, half: int, *operands: Operand) -> Code:
    kind = _rules.vectors(name, *operands)
    picks = _rules.zipped(kind.lanes, half)
    return Code(kind, lambda a, b: a.vector().pick(picks, b.vector()))


def _dot(sums: Operand, a: Kind, b: Operand) -> Code:
    kind = _rules.dot(sums, a, b)
    return Code(kind, _piece_by_piece(partial(dots.byte_dot, a_type=a.dtype), kind))


def _fold(method: str, v: Kind) -> Code:
    kind = _rules.folded(method, v)

    def emit(x: Argument) -> Any:
        lanes = convert.between(x.vector(), v.dtype, kind.dtype)
        one = lanes.fold(FOLDS[method].emitter(kind.dtype))
        return x.builder.extract_element(one.value, I32(0))

    return Code(scalar_type(kind), emit)


def _astype(v: Kind, dtype: Operand) -> Code:
    kind = _rules.astype(v, dtype)
    emit = partial(convert.between, name=v.dtype, to=kind.dtype)
    return Code(kind, lambda x, _: list(map(emit, x.pieces())))


def _view(v: Kind, dtype: Operand) -> Code:
    kind = _rules.view(v, dtype)

    def emit(x: Argument, _: Argument) -> list[Vec]:
        pairs = zip(x.pieces(), llvm_type(kind), strict=True)
        return [piece.emit("bitcast", piece.value, lanes) for piece, lanes in pairs]

    return Code(kind, emit)


def _refusal(message: str, *_: Operand) -> NoReturn:
    raise TypeError(message)


_DEFINITIONS: dict[str, Any] = {
    "load": _load,
    "store": _store,
    "prefetch": _prefetch,
    "full": _full,
    "arange": _arange,
    "tile": _tile,
    "where": _where,
    "pick": _pick,
    "zip_low": partial(_zip, "simd.zip_low", 0),
    "zip_high": partial(_zip, "simd.zip_high", 1),
    "dot": _dot,
    **{name: partial(_lanewise, operation) for name, operation in FUNCTIONS.items()},
}
_ONE = ((VectorType,),)
_TWO = (
    (VectorType, types.Type),
    (types.Number, VectorType),
    (types.Boolean, VectorType),
)
_INSTEAD: dict[Any, str] = {
    bool: _rules.NO_TRUTH,
    operator.not_: _rules.NO_TRUTH,
    max: "max takes no vector. Write simd.maximum(a, b), or v.max().",
    min: "min takes no vector. Write simd.minimum(a, b), or v.min().",
    operator.pow: "a vector has no **. Write v * v, or simd.sqrt(v).",
    operator.floordiv: "a vector has no //. For a power of two, shift with >>.",
    operator.mod: "a vector has no %. For a power of two, keep the low bits with &.",
    operator.getitem: "a vector has no index. Use simd.pick, or store it in an array.",
    **{
        getattr(module, name): f"{name} of a vector is simd.{name}."
        for module in (math, np)
        for name in FUNCTIONS
        if hasattr(module, name)
    },
}


def _define_all() -> None:
    for name, definition in _DEFINITIONS.items():
        define_function(getattr(_functions, name), definition)
    keep_in_place(_functions.load, _functions.store, _functions.tile)

    for function, operation in OPERATORS.items():
        in_place = getattr(operator, f"i{function.__name__.rstrip('_')}", None)
        for each in filter(None, (function, in_place)):
            define_operator(each, partial(_lanewise, operation), *_ONE, *_TWO)
    for function, message in _INSTEAD.items():
        define_operator(function, partial(_refusal, message), *_ONE, *_TWO)

    for name in FOLDS:
        define_method(getattr(Vector, name), partial(_fold, name))
    define_method(Vector.astype, _astype)
    define_method(Vector.view, _view)

    define_operator(operator.getitem, _get_row, (TileType, types.Type))
    define_operator(operator.setitem, _set_row, (TileType, types.Type, types.Type))
    define_operator(
        len,
        lambda tile: Code(types.literal(tile.rows), lambda _: I64(tile.rows)),
        (TileType,),
    )


_define_all()
