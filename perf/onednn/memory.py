"""oneDNN's memory objects, and views of Tensors as such."""

from __future__ import annotations

import re
from collections.abc import Sequence
from ctypes import POINTER, byref, c_int64, c_void_p
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from perf.onednn.loading import (
    AXES,
    Handle,
    Unimplemented,
    call,
    dims,
    library,
    runtime,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tilebook import Granularity, Tensor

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
_ANY, _QUERY_STRIDES, _QUERY_ARGUMENT = 1, 14, 255  # constants of the C API


def describe(shape: Sequence[int], dtype: str, how: str, layout: object) -> Handle:
    create = f"memory_desc_create_with_{how}"
    number = TYPES[dtype][0]
    return Handle("memory_desc", create, len(shape), dims(shape), number, layout)


def any_layout(shape: Sequence[int], dtype: str) -> Handle:
    """A descriptor that leaves the layout to the primitive."""
    return describe(shape, dtype, "tag", _ANY)


class Table(NamedTuple):
    """Scales or zero points, in row-major order over the masked axes."""

    values: Memory
    mask: int = 0
    groups: tuple[int, ...] = ()


class Memory:
    """A oneDNN memory object.

    Args:
        shape: The logical shape.
        dtype: A key of `TYPES`.
        layout: A tag in letters (`aBcd16b`), or strides in elements.
        buffer: A contiguous array to share. By default, aligned zeros.
    """

    scales: Table | None = None
    zero_points: Table | None = None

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
            if not outer or sorted(outer[1].lower()) != list(AXES[: len(shape)]):
                raise ValueError(f"{layout!r} is no letter tag for shape {shape}")
            desc = describe(shape, dtype, "string_tag", layout.encode())
        else:
            desc = describe(shape, dtype, "strides", dims(layout))
        self._bind(shape, dtype, desc, buffer)

    @classmethod
    def chosen(
        cls, plan: Handle, role: int, shape: Sequence[int], dtype: str
    ) -> Memory:
        """New memory in the layout that a primitive descriptor wants for `role`."""
        desc = library().dnnl_primitive_desc_query_md(plan, _QUERY_ARGUMENT, role)
        clone = Handle("memory_desc", "memory_desc_clone", c_void_p(desc))
        memory = cls.__new__(cls)
        memory._bind(shape, dtype, clone, None)
        return memory

    def _bind(
        self,
        shape: Sequence[int],
        dtype: str,
        desc: Handle,
        buffer: NDArray[Any] | None,
    ) -> None:
        size = library().dnnl_memory_desc_get_size(desc)
        if buffer is None:
            raw = np.zeros(size + 64, np.uint8)
            buffer = raw[-raw.ctypes.data % 64 :][:size]
        if not buffer.flags.c_contiguous or buffer.nbytes < size:
            raise ValueError(f"oneDNN needs a contiguous buffer of {size} bytes")
        self.shape, self.dtype, self.desc = tuple(shape), dtype, desc
        #: The bytes, padding included.
        self.data: NDArray[np.uint8] = buffer.reshape(-1).view(np.uint8)
        address = c_void_p(self.data.ctypes.data)
        self.handle = Handle("memory", "memory_create", desc, runtime()[0], address)

    @property
    def strides(self) -> tuple[int, ...]:
        """The strides of the outer blocks, in elements."""
        values = POINTER(c_int64)()
        call("memory_desc_query", self.desc, _QUERY_STRIDES, byref(values))
        return tuple(values[: len(self.shape)])


def wrap(tensor: Tensor) -> Memory:
    """A oneDNN view of a host Tensor's buffer, with a copy of its Quant."""
    layout = tensor.layout.tag or tensor.layout.strides
    memory = Memory(tensor.shape, _name(tensor.dtype), layout, tensor.data)
    if quant := tensor.quant:
        if quant.offset is not None:
            raise ValueError(f"oneDNN has no offsets, and tensor has {quant!r}.")
        # oneDNN 3.13 reads a single scale as f32, whatever its type.
        scale = quant.scale.astype("f4") if quant.scale.size == 1 else quant.scale
        memory.scales = _table(scale, quant.granularity(tensor.shape))
        if (zero := quant.zero_point).any():
            wide = {"int4": "i1", "uint4": "u1"}.get(zero.dtype.name, zero.dtype)
            zero = zero.astype("i4" if zero.size == 1 else wide)
            blocks = quant.zero_point_granularity(tensor.shape)
            memory.zero_points = _table(zero, blocks)
    return memory


def _table(values: NDArray[Any], blocks: Granularity) -> Table:
    memory = Memory((values.size,), _name(values.dtype), "a", values.flatten())
    return Table(memory, blocks.mask, blocks.groups or ())


def _name(dtype: np.dtype[Any]) -> str:
    names = {numpy_name: name for name, (_, numpy_name) in TYPES.items()}
    if dtype.name not in names:
        raise Unimplemented(f"oneDNN has no type {dtype.name}")
    return names[dtype.name]
