"""The three ways to make a Tensor."""

import reprlib
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tilebook.api import arrays
from tilebook.api.attach import with_quant
from tilebook.api.kind import kind_of
from tilebook.api.tensor import Tensor, allocate, assemble, bind
from tilebook.core import dlpack, dtypes
from tilebook.core.arguments import real
from tilebook.core.layout import Layout
from tilebook.core.quant import Quant
from tilebook.core.spec import Spec, check_room
from tilebook.core.storage import HostBuffer


def asarray(x: Any, quant: Quant | None = None) -> Tensor:
    """View a NumPy array, with any strides, or a DLPack tensor, without a copy.

    A Tensor is returned as it is, and a Python number becomes a 0-d f32. Two kinds of
    array are copied: four-bit types, which NumPy stores one a byte, and those whose
    strides are not whole elements, such as a field of a packed record.

    With `quant`, the elements are taken as stored numbers, and nothing is converted.

    >>> asarray(np.zeros((2, 3), "f4").T)
    <Tensor f32 Layout((3, 2), 'ba') on cpu>
    """
    shared = share(x)
    return with_quant(shared or assemble(*arrays.copy(_as_numpy(x))), quant)


def share(x: Any) -> Tensor | None:
    """`x` as a Tensor over its own memory; None if that takes a copy."""
    if type(x) is not np.ndarray:
        if isinstance(x, Tensor):
            return x
        if not is_array(x):
            return None
        x = _as_numpy(x)
    parts = arrays.share(x)
    return parts and assemble(*parts)


def is_array(x: Any) -> bool:
    return isinstance(x, np.ndarray) or hasattr(x, "__dlpack__")


def _as_numpy(x: Any) -> NDArray[Any]:
    if isinstance(x, int | float) and not isinstance(x, np.generic):
        with np.errstate(over="ignore"):
            return np.asarray(real(x, "the operand"), np.float32)
    if isinstance(x, np.ndarray) and hasattr(x, "mask"):
        raise TypeError("a masked array would lose its mask. Pass x.filled(value).")
    if is_array(x) and not isinstance(x, np.ndarray):
        return dlpack.import_array(x)
    try:
        array = np.asarray(x)
    except ValueError:  # rows of different lengths
        array = np.array(None)
    if type(x) in (str, bytes) or array.dtype.hasobject:
        raise TypeError(
            f"{reprlib.repr(x)} is not a tensor. Pass a Tensor, "
            "a NumPy array of numbers or a DLPack tensor; for bytes, use from_buffer."
        )
    return array


def from_buffer(
    buffer: Any, layout: Layout, dtype: DTypeLike, quant: Quant | None = None
) -> Tensor:
    """Read contiguous bytes as a tensor in `layout`, without a copy.

    Args:
        buffer: A contiguous array of any type, or anything with the buffer protocol.
            It may be longer than needed. If it is read-only, so is the tensor.
        layout: Where each element lies.
        dtype: The type of the elements. Four-bit types lie two a byte.
        quant: What the stored numbers stand for.

    >>> np.asarray(from_buffer(bytes([0xE1, 0x08]), Layout((3,)), "s4")).tolist()
    [1, -2, -8]
    """
    spec, memory = _spec(layout, dtype), _contiguous(buffer)
    if memory.size < spec.nbytes:
        raise ValueError(
            f"buffer has {memory.size} bytes, but {layout!r} of "
            f"{dtypes.name(spec.dtype)} needs {spec.nbytes}: {layout.span} elements, "
            "padding included. Pass a longer buffer, or check the layout and dtype."
        )
    return with_quant(bind(spec, memory.part(0, spec.nbytes)), quant)


def empty(layout: Layout, dtype: DTypeLike, quant: Quant | None = None) -> Tensor:
    """A new host tensor on a 64-byte boundary. Its values and padding are not set.

    >>> empty(Layout((1, 17, 2, 2), "nChw16c"), "f32").data.shape
    (128,)
    """
    spec = _spec(layout, dtype)
    check_room(spec, "layout")
    return with_quant(allocate(kind_of(spec, "cpu", True)), quant)


def _spec(layout: Layout, dtype: DTypeLike) -> Spec:
    if not isinstance(layout, Layout):
        raise TypeError(
            f"layout must be a Layout, not {layout!r}. Pass tb.Layout(shape, tag)."
        )
    return Spec(layout, dtypes.resolve(dtype))


def _contiguous(buffer: Any) -> HostBuffer:
    try:
        array = (
            buffer if isinstance(buffer, np.ndarray) else np.asarray(memoryview(buffer))
        )
    except TypeError:
        raise TypeError(
            f"buffer must be an array or bytes-like, not a {type(buffer).__name__}. "
            "For a tensor of any library, pass tb.asarray(t).data."
        ) from None
    if dtypes.bits(dtypes.resolve(array.dtype, "buffer")) == 4:
        raise TypeError(
            f"buffer is an array of {array.dtype}, which holds one value a byte. "
            "Pass packed bytes, or let tb.asarray pack it."
        )
    if not array.flags.c_contiguous:
        raise ValueError(
            f"buffer has shape {array.shape} and byte strides {array.strides}, so it "
            "is not contiguous. Pass np.ascontiguousarray(buffer), or use tb.asarray."
        )
    return HostBuffer.of(array)
