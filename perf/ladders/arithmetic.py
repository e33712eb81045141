"""The ladders of a bias, a fused chain, rounding to bf16, and finding scales."""

from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

import tilebook as tb
from perf.cases import Shape
from perf.ladders._ladder import Ladder, Steps, into
from perf.numpy_peer import Array


def _random(*shape: int, seed: int = 0) -> Array:
    """As in the chapters: from 0 to 1, and wherever NumPy puts it."""
    return np.random.default_rng(seed).random(shape, np.float32)


def _bias(shape: Shape, bias_shape: Shape, chapter: Any) -> Steps:
    x, b, y = _random(*shape), _random(*bias_shape, seed=1), _random(*shape, seed=2)
    strides = tuple(s // b.itemsize for s in np.broadcast_to(b, shape).strides)
    return Steps(
        partial(chapter.add_by_runs, x, b.ravel(), y, strides),
        tb.plan(tb.binary, "add", x, b, out=y).run,
        bytes=2 * x.nbytes,
        logical=into(y),
    )


def _chain(pixels: int, chapter: Any) -> Steps:
    x, y = _random(64, pixels) * 8 - 4, np.ones((64, pixels), np.uint8)
    bias, scale = _random(64, seed=1), _random(64, seed=2) * 99
    post_ops = [tb.Eltwise("relu"), tb.Binary("mul", scale[:, None])]
    return Steps(
        partial(chapter.in_vectors, x, bias, scale, y),
        tb.plan(tb.binary, "add", x, bias[:, None], post_ops=post_ops, out=y).run,
        bytes=x.nbytes + y.nbytes,
        logical=into(y),
    )


def _bf16(size: int, chapter: Any) -> Steps:
    x, y = _random(size), np.ones(size, ml_dtypes.bfloat16)
    return Steps(
        partial(chapter.by_bits, x, y.view(np.uint16)),
        tb.plan(tb.reorder, x, out=y).run,
        bytes=x.nbytes + y.nbytes,
        logical=into(y),
    )


def _quantize(rows: int, chapter: Any) -> Steps:
    w = _random(rows, 1024) - np.float32(0.5)
    return Steps(
        partial(chapter.in_batches, w),
        partial(tb.quantize, w, "s8", block=(1, 32)),
        bytes=5 * w.size,
        logical=lambda stored_and_scales: stored_and_scales[0].reshape(w.shape),
    )


_NCHW = partial(_bias, (2, 64, 56 * 56), (1, 64, 1))
_NHWC = partial(_bias, (2, 56 * 56, 64), (1, 1, 64))

LADDERS = [
    Ladder("07-broadcast", "bias 2x64x56x56 nchw f32", _NCHW),
    Ladder("07-broadcast", "bias 2x64x56x56 nhwc f32", _NHWC),
    *(
        Ladder("08-fusion", f"chain 64x{pixels} f32 to u8", partial(_chain, pixels))
        for pixels in (2**10, 2**18)
    ),
    Ladder("09-number-formats", "convert 16384 f32 to bf16", partial(_bf16, 2**14)),
    Ladder("10-quantization", "quantize 1024x1024 s8 by 32", partial(_quantize, 1024)),
]
