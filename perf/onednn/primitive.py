"""A primitive that is ready to run, and the attributes that it is made with."""

import ctypes
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_float, c_int, c_void_p
from typing import Any

from perf.onednn.loading import Handle, call, dims, library, runtime
from perf.onednn.memory import TYPES, Memory

# Constants of the C API.
SRC, SRC_1, DST, WEIGHTS, BIAS, INFERENCE = 1, 2, 17, 33, 41, 96
_SCALES, _ZERO_POINTS, _POST_OP, _QUERY_IMPL = 4096, 8192, 32768, 8
_OPERATIONS = "add mul max min div sub ge gt le lt eq ne"
_ALGORITHMS = (
    "relu tanh elu square abs sqrt linear soft_relu hardsigmoid logistic exp gelu_tanh "
    "swish log clip clip_v2 pow gelu_erf round mish hardswish"
)
BINARY = {name: n for n, name in enumerate(_OPERATIONS.split(), 0x1FFF0)}
ELTWISE = {name: n for n, name in enumerate(_ALGORITHMS.split(), 0x20)}

#: Each is `("sum", scale, zero_point)`, `(algorithm, alpha, beta)` or
#: `(operation, memory)`.
PostOps = Sequence[Sequence[Any]]


def is_fallback(primitive: str, impl: str) -> bool:
    """Whether an implementation is one of the slow ones that take any problem.

    >>> is_fallback("reorder", "simple:any"), is_fallback("concat", "simple:any")
    (True, False)
    """
    return impl.startswith("ref") or (primitive, impl) == ("reorder", "simple:any")


class _Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


class Primitive:
    """A primitive bound to its memory. `impl` is oneDNN's name for its kernel."""

    def __init__(
        self, desc: Handle, arguments: Mapping[int, Memory], dst: Memory
    ) -> None:
        name = c_char_p()
        call("primitive_desc_query", desc, _QUERY_IMPL, 0, byref(name))
        self.impl = (name.value or b"").decode()
        self.dst = dst
        self._arguments = arguments  # the table below holds only their addresses
        self._primitive = Handle("primitive", "primitive_create", desc)
        table = (_Argument * len(arguments))(
            *(_Argument(role, m.handle.pointer) for role, m in arguments.items())
        )
        self._execute = library().dnnl_primitive_execute
        self._call = (self._primitive.pointer, runtime()[1], len(table), table)

    def run(self) -> Memory:
        """Execute, and return the destination. Under OpenMP nothing is left pending."""
        if self._execute(*self._call):
            raise RuntimeError(f"oneDNN's {self.impl} failed")
        return self.dst


def plan(kind: str, *args: object, attributes: Handle | None = None) -> Handle:
    return Handle("primitive_desc", f"{kind}_primitive_desc_create", *args, attributes)


def attributes_of(
    operands: Mapping[int, Memory], post_ops: PostOps = ()
) -> tuple[Handle, dict[int, Memory]]:
    """The attributes, and all arguments: the operands, their tables, the post-ops'."""
    attributes = Handle("primitive_attr", "primitive_attr_create")
    arguments = dict(operands)
    for role, x in operands.items():
        tables = (
            ("scales", _SCALES, x.scales),
            ("zero_points", _ZERO_POINTS, x.zero_points),
        )
        for kind, flag, table in tables:
            if table:
                values, mask, groups = table
                how = mask, len(groups), dims(groups), TYPES[values.dtype][0]
                call(f"primitive_attr_set_{kind}", attributes, role, *how)
                arguments[flag | role] = values
    chain = Handle("post_ops", "post_ops_create")
    for number, (name, *rest) in enumerate(post_ops, 1):
        if name == "sum":
            call("post_ops_append_sum", chain, c_float(rest[0]), rest[1], 0)
        elif name in BINARY:
            call("post_ops_append_binary", chain, BINARY[name], rest[0].desc)
            arguments[_POST_OP * number | SRC_1] = rest[0]
        else:
            call("post_ops_append_eltwise", chain, ELTWISE[name], *map(c_float, rest))
    call("primitive_attr_set_post_ops", attributes, chain)
    return attributes, arguments
