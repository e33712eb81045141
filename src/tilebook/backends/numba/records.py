"""Records in a kernel's table, which Python and compiled code know by the same names.

A record is a NamedTuple of ints. Python writes one by unpacking it into the table.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from tilebook.backends.numba.intrinsics import INT, constant
from tilebook.backends.numba.jit import WORDS
from tilebook.simd._emit.llvm import I64


def _type_of(kind: Any) -> Any:
    """Numba's type of a record, from its type of the record's class."""
    record = kind.instance_class
    return types.NamedUniTuple(INT, len(record._fields), record)


@intrinsic
def get(typing: Any, kind: Any, table: Any, index: Any) -> Any:
    """Record number `index` of this class, at an address."""
    record = _type_of(kind)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, address, number = values
        start = builder.inttoptr(address, context.get_value_type(record).as_pointer())
        return builder.load(builder.gep(start, [number]))

    return record(kind, INT, INT), emit


@intrinsic
def put(typing: Any, table: Any, index: Any, record: Any) -> Any:
    """Write record number `index` at an address."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, number, fields = values
        start = builder.inttoptr(address, fields.type.as_pointer())
        builder.store(fields, builder.gep(start, [number]))

    return types.void(INT, INT, record), emit


@intrinsic
def take(typing: Any, kind: Any, table: Any) -> Any:
    """The record of this class at the start of a table, and the rest of the table."""
    record = _type_of(kind)
    result = types.Tuple([record, WORDS])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start, pointer = values[1], context.get_value_type(record).as_pointer()
        rest = builder.gep(start, [I64(len(record))])
        found = builder.load(builder.bitcast(start, pointer))
        return context.make_tuple(builder, result, [found, rest])

    return result(kind, WORDS), emit


def field(builder: Any, record: Any, kind: Any, name: str) -> Any:
    """Emit the load of one field, from a pointer to a record of this kind."""
    return constant(builder, record, kind._fields.index(name))
