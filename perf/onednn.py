"""The real oneDNN through ctypes: an oracle for the tests and a peer for the race.

`make test` and `make perf` install it under `.cache/onednn`; `TILEBOOK_ONEDNN` names
another `libdnnl`. Import this module before NumPy. The library needs the C++ runtime
that is installed beside it, and a process keeps the first one that it loads.

    src = onednn.wrap(tensor)                           # shares a Tensor's buffer
    dst = onednn.Memory(tensor.shape, "u8", "aBcd16b")  # or allocates its own
    primitive = onednn.reorder(src, dst)
    primitive.run()
    primitive.impl, dst.data                            # "jit:uni", the raw bytes
"""

from __future__ import annotations

import ctypes
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

_FILE = "libdnnl.dylib" if sys.platform == "darwin" else "libdnnl.so"
_DEFAULT = Path(__file__).parents[1] / ".cache" / "onednn" / "lib" / _FILE
PATH = Path(os.environ.get("TILEBOOK_ONEDNN", _DEFAULT))

with suppress(OSError):  # the first use says what is wrong
    ctypes.CDLL(str(PATH))

import numpy as np  # noqa: E402

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tilebook import Tensor

#: oneDNN's name for a type: (its number in the C API, NumPy's name).
TYPES = {
    "f16": (1, "float16"),
    "bf16": (2, "bfloat16"),
    "f32": (3, "float32"),
    "s32": (4, "int32"),
    "s8": (5, "int8"),
    "u8": (6, "uint8"),
    "f8_e5m2": (9, "float8_e5m2"),
    "f8_e4m3": (10, "float8_e4m3fn"),
    "s4": (11, "int4"),
    "u4": (12, "uint4"),
    "e8m0": (13, "float8_e8m0fnu"),
    "f4_e2m1": (14, "float4_e2m1fn"),
}
_AXES = "abcdefghijkl"
# Constants of the C API.
_CPU, _IN_ORDER, _UNIMPLEMENTED, _FORWARD, _ANY = 1, 1, 3, 64, 1
_SRC, _DST, _DIFF_SRC, _DIFF_DST, _MULTIPLE_SRC = 1, 17, 129, 145, 1024
_QUERY_IMPL, _QUERY_STRIDES, _QUERY_ARGUMENT = 8, 14, 255
_INFERENCE, _SRC_1, _WEIGHTS, _POST_OP = 96, 2, 33, 32768
_OPERATIONS = "add mul max min div sub ge gt le lt eq ne"
_ALGORITHMS = (
    "relu tanh elu square abs sqrt linear soft_relu hardsigmoid logistic exp gelu_tanh "
    "swish log clip clip_v2 pow gelu_erf round mish hardswish"
)
_BINARY = {name: n for n, name in enumerate(_OPERATIONS.split(), 0x1FFF0)}
_ELTWISE = {name: n for n, name in enumerate(_ALGORITHMS.split(), 0x20)}


class Unimplemented(RuntimeError):
    """oneDNN refuses the problem. For a test that means no oracle, not a pass."""


def available() -> bool:
    """Whether oneDNN is installed. One that is there but will not load is an error."""
    return PATH.exists() and bool(_library())


def version() -> str:
    """The version of the loaded library."""
    return ".".join(map(str, _library().dnnl_version()[:3]))


def set_threads(count: int) -> None:
    """Call before making a primitive, which plans for the count that it sees."""
    _library().omp_set_num_threads(count)


def is_fallback(primitive: str, impl: str) -> bool:
    """Whether an implementation is one of the slow ones that take any problem.

    >>> is_fallback("reorder", "simple:any"), is_fallback("concat", "simple:any")
    (True, False)
    """
    return impl.startswith("ref") or (primitive, impl) == ("reorder", "simple:any")


@cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(PATH))
    except OSError as error:
        raise RuntimeError(
            f"oneDNN does not load: {error}\n"
            "Install it with `make setup`, and import perf.onednn before NumPy."
        ) from error
    library.dnnl_version.restype = POINTER(c_int)
    library.dnnl_status2str.restype = c_char_p
    library.dnnl_memory_desc_get_size.restype = c_size_t
    library.dnnl_primitive_desc_query_md.restype = c_void_p
    # The cache confuses descriptors that differ in axes of size 1, which would make
    # the chosen implementation depend on earlier calls.
    library.dnnl_set_primitive_cache_capacity(0)
    return library


def _call(name: str, *args: object) -> None:
    if status := getattr(_library(), f"dnnl_{name}")(*args):
        kind = Unimplemented if status == _UNIMPLEMENTED else RuntimeError
        raise kind(f"dnnl_{name}: {_library().dnnl_status2str(status).decode()}")


class _Handle:
    """Owns one oneDNN object, made by `dnnl_<create>(&handle, *args)`."""

    def __init__(self, kind: str, create: str, *args: object) -> None:
        self._as_parameter_ = self.pointer = c_void_p()
        self._destroy = getattr(_library(), f"dnnl_{kind}_destroy")
        _call(create, byref(self.pointer), *args)

    def __del__(self) -> None:
        if self.pointer:
            self._destroy(self.pointer)


@cache
def _runtime() -> tuple[c_void_p, c_void_p]:
    """An engine and a stream. They are never freed, so they outlive their users."""
    engine, stream = c_void_p(), c_void_p()
    _call("engine_create", byref(engine), _CPU, c_size_t(0))
    _call("stream_create", byref(stream), engine, _IN_ORDER)
    return engine, stream


def _dims(values: Iterable[int]) -> ctypes.Array[c_int64]:
    return (c_int64 * len(_AXES))(*values)


def _describe(shape: Sequence[int], dtype: str, how: str, layout: object) -> _Handle:
    create = f"memory_desc_create_with_{how}"
    number = TYPES[dtype][0]
    return _Handle("memory_desc", create, len(shape), _dims(shape), number, layout)


class Memory:
    """A oneDNN memory object.

    Args:
        shape: The logical shape.
        dtype: A key of `TYPES`.
        layout: A tag in letters (`aBcd16b`), or strides in elements.
        buffer: A contiguous array to share. By default, aligned zeros.
    """

    def __init__(
        self,
        shape: Sequence[int],
        dtype: str,
        layout: str | Sequence[int],
        buffer: NDArray[Any] | None = None,
    ) -> None:
        if isinstance(layout, str):
            # The C function trusts its tag.
            outer = re.fullmatch(r"([a-lA-L]+)([1-9]\d*[a-l])*", layout)
            if not outer or sorted(outer[1].lower()) != list(_AXES[: len(shape)]):
                raise ValueError(f"{layout!r} is no letter tag for shape {shape}")
            desc = _describe(shape, dtype, "string_tag", layout.encode())
        else:
            desc = _describe(shape, dtype, "strides", _dims(layout))
        self._bind(shape, dtype, desc, buffer)

    def _bind(
        self,
        shape: Sequence[int],
        dtype: str,
        desc: _Handle,
        buffer: NDArray[Any] | None,
    ) -> None:
        size = _library().dnnl_memory_desc_get_size(desc)
        if buffer is None:
            raw = np.zeros(size + 64, np.uint8)
            buffer = raw[-raw.ctypes.data % 64 :][:size]
        if not buffer.flags.c_contiguous or buffer.nbytes < size:
            raise ValueError(f"oneDNN needs a contiguous buffer of {size} bytes")
        self.shape, self.dtype, self.desc = tuple(shape), dtype, desc
        #: The bytes, padding included.
        self.data: NDArray[np.uint8] = buffer.reshape(-1).view(np.uint8)
        address = c_void_p(self.data.ctypes.data)
        self.handle = _Handle("memory", "memory_create", desc, _runtime()[0], address)

    @property
    def strides(self) -> tuple[int, ...]:
        """The strides of the outer blocks, in elements."""
        values = POINTER(c_int64)()
        _call("memory_desc_query", self.desc, _QUERY_STRIDES, byref(values))
        return tuple(values[: len(self.shape)])


def wrap(tensor: Tensor) -> Memory:
    """A oneDNN view of a host Tensor's buffer."""
    names = {numpy_name: name for name, (_, numpy_name) in TYPES.items()}
    if tensor.dtype.name not in names:
        raise Unimplemented(f"oneDNN has no type {tensor.dtype.name}")
    layout = tensor.layout.tag or tensor.layout.strides
    return Memory(tensor.shape, names[tensor.dtype.name], layout, tensor.data)


class _Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


class Primitive:
    """A primitive bound to its memory. `impl` is oneDNN's name for its kernel."""

    def __init__(
        self, desc: _Handle, arguments: Mapping[int, Memory], dst: Memory
    ) -> None:
        name = c_char_p()
        _call("primitive_desc_query", desc, _QUERY_IMPL, 0, byref(name))
        self.impl = (name.value or b"").decode()
        self.dst = dst
        self._arguments = arguments  # the table below holds only their addresses
        self._primitive = _Handle("primitive", "primitive_create", desc)
        table = (_Argument * len(arguments))(
            *(_Argument(role, m.handle.pointer) for role, m in arguments.items())
        )
        self._execute = _library().dnnl_primitive_execute
        self._call = (self._primitive.pointer, _runtime()[1], len(table), table)

    def run(self) -> Memory:
        """Execute, and return the destination. Under OpenMP nothing is left pending."""
        if self._execute(*self._call):
            raise RuntimeError(f"oneDNN's {self.impl} failed")
        return self.dst


def _plan(kind: str, *args: object) -> _Handle:
    return _Handle("primitive_desc", f"{kind}_primitive_desc_create", *args, None)


def reorder(src: Memory, dst: Memory) -> Primitive:
    """Copy `src` into the layout and type of `dst`."""
    engine = _runtime()[0]
    desc = _plan("reorder", src.desc, engine, dst.desc, engine)
    return Primitive(desc, {_SRC: src, _DST: dst}, dst)


def concat(srcs: Sequence[Memory], axis: int, dst: Memory | None = None) -> Primitive:
    """Join `srcs` along `axis`. Without `dst`, oneDNN chooses the layout."""
    shape, dtype = list(srcs[0].shape), srcs[0].dtype
    shape[axis] = sum(src.shape[axis] for src in srcs)
    wanted = dst.desc if dst else _describe(shape, dtype, "tag", _ANY)
    descs = (c_void_p * len(srcs))(*(src.desc.pointer for src in srcs))
    desc = _plan("concat", _runtime()[0], wanted, len(srcs), axis, descs)
    if dst is None:
        chosen = _library().dnnl_primitive_desc_query_md(desc, _QUERY_ARGUMENT, _DST)
        clone = _Handle("memory_desc", "memory_desc_clone", c_void_p(chosen))
        dst = Memory.__new__(Memory)
        dst._bind(shape, dtype, clone, None)
    return Primitive(desc, {**dict(enumerate(srcs, _MULTIPLE_SRC)), _DST: dst}, dst)


def shuffle(
    src: Memory, dst: Memory, axis: int, group_size: int, backward: bool = False
) -> Primitive:
    """Shuffle along `axis`. `group_size` counts the elements of one group."""
    engine, size = _runtime()[0], c_int64(group_size)
    desc = _plan("shuffle_forward", engine, _FORWARD, src.desc, dst.desc, axis, size)
    if not backward:
        return Primitive(desc, {_SRC: src, _DST: dst}, dst)
    desc = _plan("shuffle_backward", engine, dst.desc, src.desc, axis, size, desc)
    return Primitive(desc, {_DIFF_DST: src, _DIFF_SRC: dst}, dst)


def eltwise(
    name: str, src: Memory, dst: Memory, alpha: float = 0.0, beta: float = 0.0
) -> Primitive:
    """Apply one eltwise algorithm, as a primitive of its own."""
    head = _runtime()[0], _INFERENCE, _ELTWISE[name], src.desc, dst.desc
    desc = _plan("eltwise_forward", *head, c_float(alpha), c_float(beta))
    return Primitive(desc, {_SRC: src, _DST: dst}, dst)


def prelu(src: Memory, weights: Memory, dst: Memory) -> Primitive:
    """PReLU as a primitive of its own: binary refuses it as a post-op."""
    head = _runtime()[0], _INFERENCE
    desc = _plan("prelu_forward", *head, src.desc, weights.desc, dst.desc)
    return Primitive(desc, {_SRC: src, _WEIGHTS: weights, _DST: dst}, dst)


def binary(
    op: str, a: Memory, b: Memory, dst: Memory, post_ops: Sequence[Sequence[Any]] = ()
) -> Primitive:
    """Combine `a` and `b`. All operands have the rank of `dst`.

    A post-op is `("sum", scale, zero_point)`, `(algorithm, alpha, beta)` or
    `(operation, memory)`.
    """
    arguments = {_SRC: a, _SRC_1: b, _DST: dst}
    chain = _Handle("post_ops", "post_ops_create")
    for number, (name, *rest) in enumerate(post_ops, 1):
        if name == "sum":
            _call("post_ops_append_sum", chain, c_float(rest[0]), rest[1], 0)
        elif name in _BINARY:
            _call("post_ops_append_binary", chain, _BINARY[name], rest[0].desc)
            arguments[_POST_OP * number | _SRC_1] = rest[0]
        else:
            _call("post_ops_append_eltwise", chain, _ELTWISE[name], *map(c_float, rest))
    attributes = _Handle("primitive_attr", "primitive_attr_create")
    _call("primitive_attr_set_post_ops", attributes, chain)
    head = _runtime()[0], _BINARY[op], a.desc, b.desc, dst.desc
    desc = _Handle("primitive_desc", "binary_primitive_desc_create", *head, attributes)
    return Primitive(desc, arguments, dst)
