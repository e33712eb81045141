"""Records in a kernel's table, which Python and compiled code know by the same names.

A record is a NamedTuple of ints. Python writes one by unpacking it into the table.
"""

from dataclasses import fields
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tilebook.backends.numba.intrinsics import INT, constant, emitted
from tilebook.backends.numba.jit import WORDS
from tilebook.simd._emit.llvm import I64


def type_of(record: Any) -> Any:
    """Numba's type of the records of this class, as for a kernel's argument."""
    return types.NamedUniTuple(INT, len(record._fields), record)


@intrinsic
def get(typing: Any, kind: Any, table: Any, index: Any) -> Any:
    """Record number `index` of this class, at an address."""
    record = type_of(kind.instance_class)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, address, number = values
        start = builder.inttoptr(address, context.get_value_type(record).as_pointer())
        return builder.load(builder.gep(start, [number]))

    return record(kind, INT, INT), emit


@intrinsic
def put(typing: Any, table: Any, index: Any, record: Any) -> Any:
    """Write record number `index` at an address."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, number, value = values
        start = builder.inttoptr(address, value.type.as_pointer())
        builder.store(value, builder.gep(start, [number]))

    return types.void(INT, INT, record), emit


@intrinsic
def take(typing: Any, kind: Any, table: Any) -> Any:
    """The record of this class at the start of a table, and the rest of the table."""
    record = type_of(kind.instance_class)
    result = types.Tuple([record, WORDS])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start, pointer = values[1], context.get_value_type(record).as_pointer()
        rest = builder.gep(start, [I64(len(record))])
        found = builder.load(builder.bitcast(start, pointer))
        return context.make_tuple(builder, result, [found, rest])

    return result(kind, WORDS), emit


@intrinsic
def peek(typing: Any, kind: Any, table: Any) -> Any:
    """The record of this class at the start of a table."""
    record = type_of(kind.instance_class)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.get_value_type(record).as_pointer()
        return builder.load(builder.bitcast(values[1], pointer))

    return record(kind, WORDS), emit


def variables(kind: Any) -> Any:
    """For a dataclass of ints, which helpers may change. Gives a new one on the stack,
    with no values yet, wherever a kernel calls it."""
    record = types.Record.make_c_struct([(x.name, INT) for x in fields(kind)])

    def emit(builder: Any) -> Any:
        room = cgutils.alloca_once(builder, I64, size=len(record.fields))
        as_bytes = ir.ArrayType(ir.IntType(8), record.size)
        return builder.bitcast(room, as_bytes.as_pointer())

    return emitted(record)(emit)


def field(builder: Any, record: Any, kind: Any, name: str) -> Any:
    """Emit the load of one field, from a pointer to a record of this kind."""
    return constant(builder, record, kind._fields.index(name))
