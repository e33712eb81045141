"""Where in memory `array[index]` lies, in compiled code."""

from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core import cgutils

from tilebook.simd import _rules
from tilebook.simd._definitions import Argument
from tilebook.simd._emit.llvm import I64
from tilebook.simd._emit.masked import Place
from tilebook.simd._numba_types import pieces_of
from tilebook.simd._rules import Kind


def address(array: Argument, index: Argument) -> Any:
    """Unchecked, and a negative index does not wrap."""
    builder, fields = array.builder, _fields(array)
    *outer, last = index.integers()
    pointer = builder.bitcast(fields.data, cgutils.voidptr_t)
    for axis, at in enumerate(outer):
        stride = builder.extract_value(fields.strides, axis)
        pointer = builder.gep(pointer, [builder.mul(at, stride)])
    return builder.gep(builder.bitcast(pointer, fields.data.type), [last])


def places_of(
    name: str, array: Argument, index: Argument, kind: Kind, count: Argument
) -> Iterator[Place]:
    """Of each piece of a load or a store. It obeys Numba's `boundscheck`."""
    builder = array.builder
    left = None if count.type == types.none else count.cast(types.intp)
    if array.type.layout != "C":
        _refuse_gaps(name, array)
    if array.context.enable_boundscheck:
        _check_bounds(array, index, kind.lanes, left or I64(kind.lanes))
    first = address(array, index)
    for piece in pieces_of(kind):
        start = I64(piece.start)
        yield Place(builder.gep(first, [start]), left and builder.sub(left, start))


def _fields(array: Argument) -> Any:
    context = array.context
    return context.make_array(array.type)(context, array.builder, array.value)


def _refuse_gaps(name: str, array: Argument) -> None:
    """The type of a slice does not tell. LLVM moves this test out of the loops."""
    builder, fields, last = array.builder, _fields(array), array.type.ndim - 1
    stride = builder.extract_value(fields.strides, last)
    length = builder.extract_value(fields.shape, last)
    has_neighbours = builder.and_(
        builder.icmp_signed(">", length, I64(1)),
        builder.icmp_signed(">", fields.nitems, I64(0)),
    )
    apart = builder.icmp_signed("!=", stride, I64(array.type.dtype.bitwidth // 8))
    with builder.if_then(builder.and_(has_neighbours, apart), likely=False):
        message = (_rules.gaps(name),)
        array.context.call_conv.return_user_exc(builder, ValueError, message)


def _check_bounds(array: Argument, index: Argument, lanes: int, count: Any) -> None:
    builder, indices = array.builder, index.integers()
    shape = cgutils.unpack_tuple(builder, _fields(array).shape)
    is_short = builder.icmp_signed("<", count, I64(lanes))
    touched = builder.select(is_short, count, I64(lanes))
    with builder.if_then(builder.icmp_signed(">", touched, I64(0))):
        last = builder.add(indices[-1], builder.sub(touched, I64(1)))
        for at, length in [*zip(indices, shape, strict=True), (last, shape[-1])]:
            cgutils.do_boundscheck(array.context, builder, at, length)
