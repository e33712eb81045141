"""Between NumPy's arrays and a host buffer with a Spec."""

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilebook.api.kind import Kind, kind_of
from tilebook.core import dtypes
from tilebook.core.dtypes import DType
from tilebook.core.layout import Layout, Shape, checked_shape, dense_like, strided
from tilebook.core.spec import Spec, check_room
from tilebook.core.storage import HostBuffer, address_of

_SPARSE = 16  # a span so much longer than its elements costs more than their offsets


def share(array: NDArray[Any]) -> tuple[Kind, HostBuffer] | None:
    """The array's own memory; None if no Spec describes it."""
    writable = array.flags.writeable
    found = _describe(array.shape, array.strides, array.dtype, writable)
    if found is None:
        return None
    kind, origin = found
    return kind, HostBuffer(
        array, address_of(array) - origin, kind.spec.nbytes, writable
    )


@lru_cache(maxsize=4096)
def _describe(
    shape: Shape, byte_strides: Shape, dtype: DType, writable: bool
) -> tuple[Kind, int] | None:
    size = dtypes.resolve(dtype, "the array").itemsize
    ragged = any(s % size and n > 1 for s, n in zip(byte_strides, shape, strict=True))
    if ragged or dtypes.bits(dtype) == 4:
        return None
    if 0 in shape:  # NumPy gives an empty array any strides it likes
        layout = Layout(shape)
    else:
        layout = strided(checked_shape(shape), tuple(s // size for s in byte_strides))
    return kind_of(Spec(layout, dtype), "cpu", writable), layout._origin * size


def copy(array: NDArray[Any]) -> tuple[Kind, HostBuffer]:
    """A row-major copy, with four-bit values packed two a byte."""
    spec = Spec(Layout(array.shape), array.dtype)
    check_room(spec, "the array's copy")
    return kind_of(spec, "cpu", True), _packed(array)


def without_gaps(spec: Spec, buffer: HostBuffer) -> tuple[Spec, HostBuffer]:
    """A dense copy, with the same order and blocks, of a view that has gaps."""
    if spec.layout.span <= prod(spec.layout.padded_shape):
        return spec, buffer
    layout = dense_like(spec.layout)
    strides = [d.stride for digits in layout._digits for d in reversed(digits)]
    in_memory = places(spec, buffer).transpose(np.argsort(strides)[::-1])
    return Spec(layout, spec.dtype), _packed(in_memory)


def _packed(array: NDArray[Any]) -> HostBuffer:
    flat = array.flatten()
    if dtypes.bits(array.dtype) == 4:
        nibbles, flat = flat.view(np.uint8), flat.view(np.uint8)[::2] & 15
        flat[: nibbles.size // 2] |= nibbles[1::2] << 4
    return HostBuffer.of(flat)


def places(spec: Spec, buffer: HostBuffer) -> NDArray[Any]:
    """Elements and padding with one axis for each digit: a view, unless four-bit."""
    digits = [d for digits in spec.layout._digits for d in reversed(digits)]
    return _strided(
        spec, buffer, [d.extent for d in digits], [d.stride for d in digits]
    )


def view(spec: Spec, buffer: HostBuffer) -> NDArray[Any] | None:
    """The elements in logical order, if one stride for each axis reaches them."""
    layout, strides = spec.layout, list(spec.layout.strides)
    if not layout.span:
        return np.empty(layout.shape, spec.dtype)
    if dtypes.bits(spec.dtype) == 4 or any(place > 1 for _, place, _ in layout._bends):
        return None
    for axis, _, stride in layout._bends:
        strides[axis] = stride
    return _strided(spec, buffer, list(layout.shape), strides)


def gather(spec: Spec, buffer: HostBuffer) -> NDArray[Any]:
    """A copy of the elements in logical order."""
    padded = places(spec, buffer).reshape(spec.layout.padded_shape)
    elements: Any = (*map(slice, spec.layout.shape), ...)
    return np.array(padded[elements], order="C")


def _strided(
    spec: Spec, buffer: HostBuffer, shape: list[int], strides: list[int]
) -> NDArray[Any]:
    data, size = np.asarray(buffer), spec.dtype.itemsize
    origin = (spec.skip + spec.layout._origin) * size
    if dtypes.bits(spec.dtype) == 4:
        if spec.layout.span > _SPARSE * prod(shape):
            steps = (np.arange(n) * s for n, s in zip(shape, strides, strict=True))
            at: Any = origin + sum(np.ix_(*steps))
            nibbles: NDArray[Any] = data[at >> 1] >> 4 * (at & 1).astype(np.uint8) & 15
            return nibbles.view(spec.dtype)
        data = np.stack([data & 15, data >> 4], axis=1).reshape(-1)
    return np.ndarray(shape, spec.dtype, data, origin, [s * size for s in strides])
