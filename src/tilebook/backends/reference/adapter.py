"""From buffers to the plain arrays that the reference takes, and back."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.core import dtypes
from tilebook.core.layout import block_counts
from tilebook.core.spec import Spec
from tilebook.core.storage import HostBuffer


def array_dtype(spec: Spec) -> dtypes.DType:
    """A type that only moves goes as bytes: NumPy would skip a record's holes."""
    convertible = spec.dtype in dtypes.NAMES
    return spec.dtype if convertible else np.dtype((np.void, spec.dtype.itemsize))


def read(spec: Spec, buffer: HostBuffer) -> NDArray[Any]:
    shape, blocks = spec.layout.shape, spec.layout.inner_blocks
    if not spec.layout.span:
        return np.empty(shape, array_dtype(spec))
    stored = _blocks(spec, _cells(spec, buffer))
    return ref.unblock(stored.ravel(), shape, range(len(shape)), blocks)


def write(values: NDArray[Any], spec: Spec, buffer: HostBuffer) -> None:
    cells = _cells(spec, buffer)
    stored = _blocks(spec, cells)
    flat = ref.block(values, range(values.ndim), spec.layout.inner_blocks)
    stored[...] = flat.reshape(stored.shape)
    if dtypes.bits(spec.dtype) == 4:
        raw, packed = np.asarray(buffer), ref.pack(cells)
        np.copyto(raw, packed, where=raw != packed)  # a view's gaps are not ours


def _cells(spec: Spec, buffer: HostBuffer) -> NDArray[np.uint8]:
    """The buffer with every element on a byte boundary; a copy for four-bit types."""
    raw = np.asarray(buffer)
    packed = dtypes.bits(spec.dtype) == 4
    return ref.unpack(raw, 2 * raw.size, np.uint8) if packed else raw


def _blocks(spec: Spec, cells: NDArray[np.uint8]) -> NDArray[Any]:
    """A view that strides from block to block, and whose last axis is one block."""
    layout, width = spec.layout, spec.dtype.itemsize
    counts = block_counts(layout.shape, layout.inner_blocks)
    return np.ndarray(
        (*counts, prod(size for _, size in layout.inner_blocks)),
        array_dtype(spec),
        cells.data,
        offset=(spec.skip + layout._origin) * width,
        strides=[stride * width for stride in (*layout.strides, 1)],
    )
