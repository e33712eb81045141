"""Records in a kernel's table, which Python and compiled code know by the same names.

A record is a NamedTuple of ints. Python writes one by unpacking it into the table.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from tilebook.backends.numba.jit import WORDS


@intrinsic
def take(typing: Any, kind: Any, table: Any) -> Any:
    """The record of this class at the start of a table, and the rest of the table."""
    fields = len(kind.instance_class._fields)
    record = types.NamedUniTuple(types.int64, fields, kind.instance_class)
    result = types.Tuple([record, WORDS])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start, pointer = values[1], context.get_value_type(record).as_pointer()
        rest = builder.gep(start, [context.get_constant(types.int64, fields)])
        found = builder.load(builder.bitcast(start, pointer))
        return context.make_tuple(builder, result, [found, rest])

    return result(kind, WORDS), emit
