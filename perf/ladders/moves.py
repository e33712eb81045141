"""The chapters on blocking, reorder, concat and shuffle, each on its own cases."""

from functools import partial
from typing import Any

import numpy as np

import tilebook as tb
from perf.ladders._ladder import Ladder, Steps, into

SIDE = 28
PIXELS = SIDE * SIDE


def _tensor(shape: tuple[int, ...], tag: str) -> tb.Tensor:
    """Whole numbers, so that a sum of their products is exact in any order."""
    values = np.random.default_rng(shape).integers(-99, 100, shape)
    return tb.reorder(values.astype(np.float32), tag)


def _plan(*call: Any, **options: Any) -> tb.Plan:
    """The chapter's kernel fills `out` too, and must not pass on what is there."""
    plan = tb.plan(*call, **options)
    plan.out.data[:] = np.nan
    return plan


def _mix(channels: int, chapter: Any) -> Steps:
    w = _tensor((channels, channels, 1, 1), "OIhw16i16o")
    x = _tensor((1, channels, SIDE, SIDE), "nChw16c")
    plan = _plan(tb.conv, x, w, layout="nChw16c")
    blocks = channels // 16
    return Steps(
        partial(
            chapter.tile_of_sums,
            w.data.reshape(blocks, blocks, 16, 16),
            x.data.reshape(blocks, PIXELS, 16),
            plan.out.data.reshape(blocks, PIXELS, 16),
        ),
        plan.run,
        bytes=w.data.nbytes + 2 * x.data.nbytes,
        flops=2 * channels * channels * PIXELS,
        logical=into(plan.out),
    )


def _transpose(rows: int, columns: int, chapter: Any) -> Steps:
    x = _tensor((rows, columns), "ab")
    plan = _plan(tb.reorder, x, "ba")
    src, dst = x.data.reshape(rows, columns), plan.out.data.reshape(columns, rows)
    step = partial(chapter.transpose, src, dst)
    return Steps(step, plan.run, 2 * src.nbytes, logical=into(plan.out))


def _concat(tag: str, chapter: Any) -> Steps:
    inputs = [_tensor((1, channels, SIDE, SIDE), tag) for channels in (112, 24)]
    plan = _plan(tb.concat, inputs, axis=1)
    a, b, out = (
        x.data.reshape(-1, x.shape[1], x.layout.strides[1]) for x in (*inputs, plan.out)
    )
    step = partial(chapter.in_vectors, a, b, out)
    return Steps(step, plan.run, 2 * out.nbytes, logical=into(plan.out))


def _shuffle(tag: str, chapter: Any) -> Steps:
    channels, groups = 136, 4
    x = _tensor((1, channels, SIDE, SIDE), tag)
    plan = _plan(tb.shuffle, x, groups=groups)
    block = x.layout.strides[3]
    src, dst = (t.data.reshape(1, -1, PIXELS, block) for t in (x, plan.out))
    if tag == "nchw":
        step = partial(chapter.by_planes, src, dst, channels, groups)
    else:
        kernel = chapter.shuffle_nhwc if tag == "nhwc" else chapter.shuffle_blocked
        step = partial(kernel, src, dst, channels)
    return Steps(step, plan.run, 2 * dst.nbytes, logical=into(plan.out))


LADDERS = [
    Ladder("03-blocking", "blocking 64 to 64x28x28 nChw16c f32", partial(_mix, 64)),
    *(
        Ladder("04-reorder", f"transpose {r}x{c} f32", partial(_transpose, r, c))
        for r, c in [(64, 56 * 56), (2048, 2048)]
    ),
    *(
        Ladder("05-concat", f"concat 112+24x28x28 {tag} f32", partial(_concat, tag))
        for tag in ("nchw", "nhwc")
    ),
    *(
        Ladder("06-shuffle", f"shuffle 136x28x28 {tag} f32", partial(_shuffle, tag))
        for tag in ("nchw", "nhwc", "nChw16c")
    ),
]
