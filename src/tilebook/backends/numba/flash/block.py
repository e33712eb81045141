"""A block of queries and a block of keys: what the driver hands to a step.

A *row* is one query of one member. For each row, a thread keeps the three things
of the online softmax in its scratch memory: the highest score so far (TOP), the sum of
exp(score - top) (TOTAL), and the values summed with those same weights (MIXED).
"""

from itertools import accumulate
from typing import Any

import numpy as np

from tilebook import simd
from tilebook.backends.numba.jit import WORDS, Words, helper
from tilebook.backends.numba.reduction.operations import array_at, caller, on_stack
from tilebook.problems.attention import MAX_FEATURES

LANES = int(simd.LANES)
MOST_ROWS = (
    LANES * simd.REGISTERS // 8
)  # an eighth of the registers has a lane for each
MOST_KEYS = 96  # so that the scores of a block stay in the first cache
# TOP starts here and not at -inf, or a hidden key would give exp(-inf + inf), a NaN.
LOWEST = float(np.finfo(np.float32).min)

# The words of a block. Pitches count elements.
MEMORY, ROWS, FEATURES, WIDTH, COUNT, KEYS, KEY_PITCH, VALUES, VALUE_PITCH = range(9)
IS_FIRST, IS_LAST, IS_MASKED, IS_CUT, _WORDS = range(9, 14)
new_block = on_stack(_WORDS)
call_step = caller(WORDS)

# Scratch memory, in f32. The odd margins start the areas at unlike places in a page.
_SIZES = [
    *[MOST_ROWS] * 4,
    *[2 * MOST_ROWS] * 2,
    *[MOST_KEYS * MOST_ROWS + 512] * 3,
    *[MOST_ROWS * MAX_FEATURES + 576] * 4,
    MOST_KEYS * MAX_FEATURES + 576,
]
(
    TOP,
    TOTAL,
    FADE,  # the factor by which a block makes each row's older sums fade
    SEEN,  # if IS_CUT: how many of the block's keys each row sees
    POSITIONS,  # of each row's query, as int64
    MEMBERS,  # likewise
    SCORES,
    BIAS,  # if IS_MASKED: the mask of each row, as numbers to add
    TURNED_BIAS,  # "turned" is transposed, so that a lane is a row
    QUERIES,  # times the scale
    TURNED_QUERIES,
    MIXED,
    TURNED_MIXED,
    STAGED_KEYS,  # as f32, if a step cannot read them where they lie
    STAGED_VALUES,
) = accumulate((4 * size for size in _SIZES), initial=0)
# The step along the features turns nothing, and has other uses for those areas.
PRODUCTS, WEIGHTS = TURNED_QUERIES, TURNED_BIAS


@helper
def padded(length: int) -> int:
    """Rounded up to whole vectors."""
    return (length + LANES - 1) // LANES * LANES


@helper
def vector(block: Words, area: int) -> Any:
    """One number for each row."""
    return array_at(np.float32, block[MEMORY] + area, (MOST_ROWS,), 0)


@helper
def matrix(block: Words, area: int, lines: int, length: int) -> Any:
    pitch = padded(length)
    return array_at(np.float32, block[MEMORY] + area, (lines, pitch), pitch)


@helper
def larger(a: Any, b: Any) -> Any:
    """It may drop a NaN, which reaches TOTAL all the same."""
    return simd.where(a > b, a, b)


@helper
def biased(scores: Any, bias: Any) -> Any:
    """Adding -inf would not hide a score that is NaN or +inf."""
    return simd.where(bias == -np.inf, bias, scores + bias)
