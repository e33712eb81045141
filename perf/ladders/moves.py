"""The chapters on blocking, reorder, concat and shuffle, each on its own cases."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import tilebook as tb
from perf.ladders._ladder import Ladder, Steps

SIDE = 28
PIXELS = SIDE * SIDE


def _tensor(shape: tuple[int, ...], tag: str) -> tb.Tensor:
    """Whole numbers, so that a sum of their products is exact in any order."""
    values = np.random.default_rng(shape).integers(-99, 100, shape)
    return tb.reorder(values.astype(np.float32), tag)


def _steps(
    plan: tb.Plan,
    kernel: Callable[..., None],
    *arguments: Any,
    bytes: int,
    flops: int = 0,
) -> Steps:
    """The kernel's arguments include the buffer of `plan.out`, which it fills."""
    out = plan.out
    out.data[:] = np.nan

    def chapter() -> tb.Tensor:
        kernel(*arguments)
        return out

    return Steps(chapter, plan.run, bytes, flops)


def _mix(channels: int, cells: Any) -> Steps:
    w = _tensor((channels, channels, 1, 1), "OIhw16i16o")
    x = _tensor((1, channels, SIDE, SIDE), "nChw16c")
    plan = tb.plan(tb.conv, x, w, layout="nChw16c")
    blocks = channels // 16
    return _steps(
        plan,
        cells.tile_of_sums,
        w.data.reshape(blocks, blocks, 16, 16),
        x.data.reshape(blocks, PIXELS, 16),
        plan.out.data.reshape(blocks, PIXELS, 16),
        bytes=w.data.nbytes + 2 * x.data.nbytes,
        flops=2 * channels * channels * PIXELS,
    )


def _transpose(rows: int, columns: int, cells: Any) -> Steps:
    x = _tensor((rows, columns), "ab")
    plan = tb.plan(tb.reorder, x, "ba")
    src, dst = x.data.reshape(rows, columns), plan.out.data.reshape(columns, rows)
    return _steps(plan, cells.transpose, src, dst, bytes=2 * src.nbytes)


def _concat(tag: str, cells: Any) -> Steps:
    inputs = [_tensor((1, channels, SIDE, SIDE), tag) for channels in (112, 24)]
    plan = tb.plan(tb.concat, inputs, axis=1)
    a, b, out = (
        x.data.reshape(-1, x.shape[1], x.layout.strides[1]) for x in (*inputs, plan.out)
    )
    return _steps(plan, cells.in_vectors, a, b, out, bytes=2 * out.nbytes)


def _shuffle(tag: str, cells: Any) -> Steps:
    channels, groups = 136, 4
    x = _tensor((1, channels, SIDE, SIDE), tag)
    plan = tb.plan(tb.shuffle, x, groups=groups)
    block = x.layout.strides[3]
    src, dst = (t.data.reshape(1, -1, PIXELS, block) for t in (x, plan.out))
    if tag == "nchw":
        arguments = src, dst, channels, groups
        return _steps(plan, cells.by_planes, *arguments, bytes=2 * dst.nbytes)
    kernel = cells.shuffle_nhwc if tag == "nhwc" else cells.shuffle_blocked
    return _steps(plan, kernel, src, dst, channels, bytes=2 * dst.nbytes)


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
