"""The ladder of attention."""

from functools import partial
from typing import Any

import numpy as np

import tilebook as tb
from perf.ladders._ladder import Ladder, Steps
from tilebook.testing import bounds

POSITIONS, FEATURES = 1024, 64


def _attention(chapter: Any) -> Steps:
    shape = 3, POSITIONS, FEATURES
    q, k, v = np.random.default_rng(0).standard_normal(shape, np.float32)
    return Steps(
        partial(chapter.flash, q, k, v),
        partial(tb.attention, q, k, v, causal=True),
        bytes=4 * q.nbytes,
        flops=2 * POSITIONS * (POSITIONS + 1) * FEATURES,
        allowed=bounds.attention(q, k, v, causal=True),
    )


LADDERS = [Ladder("16-attention", "attention 1024x64 f32 causal", _attention)]
