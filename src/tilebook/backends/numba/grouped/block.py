"""A block of rows of a, in a thread's scratch memory, as the kernels want them."""

from itertools import accumulate
from typing import Any

import numpy as np

from tilebook import simd
from tilebook.backends.numba.jit import helper
from tilebook.backends.numba.reduction.operations import array_at
from tilebook.simd._emit import isa

# The sums of a tile take half of the registers.
TILE_ROWS, WIDTH = 4, simd.REGISTERS // 8 * isa.INTEGER_WIDTHS[0]
MOST_ROWS, MOST_DEPTH = 40, 1 << 16
PIECE = 16  # a stretch is a whole number of these
_MOST_STRETCHES = MOST_DEPTH // PIECE
# In words of 32 bits. The odd margins start rows and areas at unlike places in a page.
PITCH, SCALE_PITCH = MOST_DEPTH + 144, _MOST_STRETCHES + 48
# The *notes* are four arrays with a number for each stretch of each row.
_NOTES = _MOST_STRETCHES * MOST_ROWS + 208
_SIZES = MOST_ROWS * WIDTH, *[_NOTES] * 4, MOST_ROWS * SCALE_PITCH
# Where each area starts, in bytes.
(
    TOTALS,  # the results so far, for one strip
    # For each stretch of each row:
    STARTS,  # what its sums start from, to cancel the shift of the weights
    SUMS,  # the sum of its bytes
    SCALES,  # the scale of its bytes
    SCALED_SUMS,  # that sum times that scale, which multiplies the weights' offset
    # For each row:
    GIVEN_SCALES,  # one for each of its groups, which may span several stretches
    ELEMENTS,  # bytes or f32, and then a piece of zeros
) = accumulate((4 * size for size in _SIZES), initial=0)

# A word of four-bit weights has k = 0, 2, 4, 6 in the low halves of its bytes, and the
# odd k in the high ones. The bytes of a are put in that order too.
_EVENS_FIRST = tuple(k + n for k in (0, 1, 8, 9) for n in (0, 2, 4, 6))


@helper
def totals(memory: int) -> Any:
    return array_at(np.float32, memory + TOTALS, (MOST_ROWS, WIDTH), WIDTH)


@helper
def notes(dtype: Any, at: int) -> Any:
    return array_at(dtype, at, (_MOST_STRETCHES, MOST_ROWS), MOST_ROWS)


@helper
def words(dtype: Any, memory: int) -> Any:
    """The elements, as floats or as four bytes to an integer."""
    return array_at(dtype, memory + ELEMENTS, (MOST_ROWS, PITCH), PITCH)


@helper
def each(array: Any, i: int, j: int) -> Any:
    """array[i, j] in every lane. Numba's own index would test for a negative one."""
    return simd.full(WIDTH, simd.load(array, (i, j), 1).sum())


@helper
def prepare_values(memory: int, rows: int, job: Any) -> None:
    """End each row in zeros, since the last word of weights may reach past K."""
    for row in range(rows):
        simd.store(words(np.float32, memory), (row, job.depth), simd.full(PIECE, 0.0))


@helper
def prepare_bytes(memory: int, rows: int, job: Any) -> None:
    """Write the notes on each stretch, and put its bytes in the weights' order."""
    a = array_at(np.int8, memory + ELEMENTS, (rows, 4 * PITCH), 4 * PITCH)
    given = array_at(
        np.float32, memory + GIVEN_SCALES, (rows, SCALE_PITCH), SCALE_PITCH
    )
    ones, unit = simd.full(PIECE, 1, "u8"), np.float32(0.5 if job.is_doubled else 1)
    for row in range(rows):
        simd.store(a, (row, job.depth), simd.full(PIECE, 0, "s8"))
        k = 0
        for s in range(job.stretches):
            fours, stop = simd.full(4, 0), min(k + job.stretch, job.depth)
            while k < stop:
                piece = simd.load(a, (row, k), PIECE)
                fours = simd.dot(fours, ones, piece)
                if job.bits == 4:
                    simd.store(a, (row, k), simd.pick(piece, _EVENS_FIRST))
                k += PIECE
            total, scale = fours.sum(), given[row, s >> job.a_scales_log] * unit
            notes(np.int32, memory + STARTS)[s, row] = -job.shift * total
            notes(np.int32, memory + SUMS)[s, row] = total
            notes(np.float32, memory + SCALES)[s, row] = scale
            notes(np.float32, memory + SCALED_SUMS)[s, row] = np.float32(total) * scale
