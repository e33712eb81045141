"""A block of rows of a, in a thread's scratch memory, as the kernel wants them."""

from itertools import accumulate
from typing import Any

import numpy as np

from tilebook import simd
from tilebook.backends.numba.jit import helper
from tilebook.backends.numba.reduction.operations import array_at

# The sums of a tile take 24 of 32 registers, or 8 of 16.
TILE_ROWS, VECTORS = (6, 4) if simd.REGISTERS == 32 else (4, 2)
WIDTH = VECTORS * simd.LANES
MOST_ROWS, MOST_DEPTH = 48, 1 << 16
PIECE = 16  # a stretch is a whole number of these
MOST_STRETCHES = MOST_DEPTH // PIECE
# The odd margins start rows and areas at unlike places in a page.
PITCH, SCALE_PITCH = MOST_DEPTH + 576, MOST_STRETCHES + 48
_NOTES = 4 * MOST_STRETCHES * MOST_ROWS + 832
(
    RESULTS,
    # For each stretch of each row:
    STARTS,  # what its sums start from, to cancel the shift of the weights
    SUMS,  # the sum of its bytes
    SCALES,
    SCALED_SUMS,
    # As they arrive:
    GIVEN_SCALES,
    BYTES,
) = accumulate(
    [4 * MOST_ROWS * WIDTH, *[_NOTES] * 4, 4 * MOST_ROWS * SCALE_PITCH], initial=0
)

# A word of four-bit weights has k = 0, 2, 4, 6 in the low halves of its bytes.
_EVENS_FIRST = tuple(k + n for k in (0, 1, 8, 9) for n in (0, 2, 4, 6))


@helper
def notes(dtype: Any, at: int) -> Any:
    return array_at(dtype, at, (MOST_STRETCHES, MOST_ROWS), MOST_ROWS)


@helper
def quads(memory: int) -> Any:
    """The bytes, four to a word."""
    return array_at(np.int32, memory + BYTES, (MOST_ROWS, PITCH // 4), PITCH // 4)


@helper
def prepare(memory: int, rows: int, job: Any) -> None:
    """Write the notes on each stretch, and put its bytes in the weights' order."""
    a = array_at(np.int8, memory + BYTES, (rows, PITCH), PITCH)
    given = array_at(
        np.float32, memory + GIVEN_SCALES, (rows, SCALE_PITCH), SCALE_PITCH
    )
    ones = simd.full(PIECE, 1, "u8")
    for row in range(rows):
        for k in range(job.depth, job.stretches * job.stretch, PIECE):
            simd.store(a, (row, k), simd.full(PIECE, 0, "s8"))
        for s in range(job.stretches):
            fours = simd.full(4, 0)
            for k in range(s * job.stretch, (s + 1) * job.stretch, PIECE):
                piece = simd.load(a, (row, k), PIECE)
                fours = simd.dot(fours, ones, piece)
                if job.bits == 4:
                    simd.store(a, (row, k), simd.pick(piece, _EVENS_FIRST))
            total, scale = fours.sum(), given[row, s >> job.a_scales_log]
            notes(np.int32, memory + STARTS)[s, row] = -job.shift * total
            notes(np.int32, memory + SUMS)[s, row] = total
            notes(np.float32, memory + SCALES)[s, row] = scale
            notes(np.float32, memory + SCALED_SUMS)[s, row] = np.float32(total) * scale
