"""The ladders of a bias, a fused chain, rounding to bf16, and finding scales."""

from functools import partial
from typing import Any

import numpy as np

import tilebook as tb
from perf.ladders._ladder import Ladder, Steps
from perf.numpy_peer import Array


def _random(*shape: int, seed: int = 0) -> Array:
    """As in the chapters: from 0 to 1, and wherever NumPy puts it."""
    return np.random.default_rng(seed).random(shape, np.float32)


def _quantize(rows: int, chapter: Any) -> Steps:
    w = _random(rows, 1024) - np.float32(0.5)
    return Steps(
        partial(chapter.in_batches, w),
        partial(tb.quantize, w, "s8", block=(1, 32)),
        bytes=5 * w.size,
        logical=lambda stored_and_scales: stored_and_scales[0].reshape(w.shape),
    )


LADDERS = [
    Ladder("10-quantization", "quantize 1024x1024 s8 by 32", partial(_quantize, 1024)),
]
