"""A matrix in memory as a kernel gets it, with a watch on every byte around it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.core.dtypes import DType
from tilebook.testing._guards import Guarded
from tilebook.testing.calls.outcome import Breach

# Bytes to lie around a matrix, and between its rows.
HARMLESS = 0x00  # adds nothing to a sum that reads it
FAINT = 0x03  # a small number in every type, which adding to it changes
LOUD = 0xFF  # NaN in every type that has one, and else a number other than 0

_ALIGNMENT = 256  # of a matrix that has no fence at its end
_SPARE_ROWS, _LEAST_MARGIN, _MOST_MARGIN = 16, 2**12, 2**16  # room for a tile to spill


@dataclass(frozen=True, eq=False)
class Buffer:
    """How to lay out a matrix.

    Attributes:
        values: The rows, in the order that memory has them.
        filler: The byte that lies everywhere else.
        is_result: Whether the kernel may write to it.
        packed: Two values share a byte. Each row starts on a new one.
        gap: The bytes between two rows, if the kernel is told a leading dimension. It
            then gets a flat array, and else a matrix.
        fence: The end of the matrix that touches memory which nobody may use.
        guarded: Whether touching that memory ends the process. If not, the matrix
            keeps its alignment, and filler lies there.
        align: The first address is a multiple of this, at least.
    """

    values: NDArray[Any]
    filler: int
    is_result: bool = False
    packed: bool = False
    gap: int | None = None
    fence: Literal["start", "end"] | None = None
    guarded: bool = True
    align: int = 1

    @property
    def leading_dimension(self) -> int:
        """The elements from the start of one row to the start of the next."""
        columns, gap = self.values.shape[1], self.gap or 0
        if self.packed:
            return int(columns + columns % 2 + 2 * gap)
        return int(columns + gap // self.values.itemsize)


class Placed:
    """A Buffer in this process's memory. `array` is what the kernel gets."""

    def __init__(self, name: str, buffer: Buffer, may_crash: bool) -> None:
        self.name, self.buffer = name, buffer
        values = pack_rows(buffer.values) if buffer.packed else buffer.values
        rows, width = len(values), values.shape[1] * values.itemsize
        self._pitch = width + (buffer.gap or 0)
        self._size = (rows - 1) * self._pitch + width if values.size else 0
        self._memory, self._start = _allocate(
            buffer, self._size, self._pitch, may_crash
        )
        flat = self._memory[self._start :][: self._size].view(values.dtype)
        strides = self._pitch, values.itemsize
        self._rows = np.ndarray(values.shape, values.dtype, flat.view("u1"), 0, strides)
        self._rows[...] = values
        self.array = self._rows.view() if buffer.gap is None else flat
        self._before = self._memory.copy(), self.array.shape, self.array.dtype

    def contents(self) -> NDArray[Any]:
        if self.buffer.packed:
            values = self.buffer.values
            return unpack_rows(self._rows, values.shape[1], values.dtype)
        return self._rows.copy()

    def breach(self) -> Breach | None:
        """A write where none may be."""
        memory, *form = self._before
        changed = np.flatnonzero(self._memory != memory) - self._start
        if not self.buffer.is_result:
            if len(changed) or form != [self.array.shape, self.array.dtype]:
                return Breach("modified inputs", f"It writes to {self.name}.")
            return None
        itemsize = self._rows.itemsize
        unit = "byte" if self.buffer.packed else "element"
        if (past := changed[changed >= self._size]).size:
            count = (past[-1] - self._size) // itemsize + 1
            place = f"{_counted(count, unit)} past the end of {self.name}"
        elif (early := changed[changed < 0]).size:
            count = -(early[0] // itemsize)
            place = f"{_counted(count, unit)} before the start of {self.name}"
        elif (changed % max(self._pitch, 1) >= self._rows.shape[1] * itemsize).any():
            place = f"in the gaps between the rows of {self.name}"
        else:
            return None
        return Breach("stray write", f"It writes {place}.")


def _allocate(
    buffer: Buffer, size: int, pitch: int, may_crash: bool
) -> tuple[NDArray[np.uint8], int]:
    """Filler with room for `size` bytes, and where in it they start."""
    margin = min(max(_SPARE_ROWS * pitch, _LEAST_MARGIN), _MOST_MARGIN)
    margin += -margin % _ALIGNMENT
    fence = buffer.fence if may_crash and buffer.guarded else None
    spare = -size % _ALIGNMENT
    shift = spare - spare % buffer.align if buffer.fence == "end" else 0
    before, after = (0 if fence == side else margin for side in ("start", "end"))
    filler = np.full(before + size + spare + after, buffer.filler, np.uint8)
    side: Literal["before", "after"] = "before" if fence == "start" else "after"
    guarded = Guarded(filler, side if may_crash else None, align=_ALIGNMENT)
    return guarded.array, before + shift


def _counted(count: int, unit: str) -> str:
    return f"1 {unit}" if count == 1 else f"up to {count} {unit}s"


def pack_rows(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Four-bit values two to a byte, the first in the low half, row by row."""
    rows, columns = values.shape
    even = np.zeros((rows, columns + columns % 2), values.dtype)
    even[:, :columns] = values
    return ref.pack(even).reshape(rows, even.shape[1] // 2)


def unpack_rows(data: NDArray[np.uint8], columns: int, dtype: DType) -> NDArray[Any]:
    values = ref.unpack(data, 2 * data.size, dtype)
    return values.reshape(len(data), 2 * data.shape[1])[:, :columns]
