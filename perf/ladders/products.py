"""The ladders of matmul, bytes, four-bit weights and convolution."""

from functools import partial
from typing import Any

import numpy as np

import tilebook as tb
from perf.contest import integers
from perf.ladders._ladder import Ladder, Steps, into
from perf.numpy_peer import Array


def _matmul(size: int, chapter: Any) -> Steps:
    a, b, c = (integers((size, size), -4, 4, "f32", seed) for seed in range(3))
    return Steps(
        partial(chapter.in_registers, a, b, c),
        partial(tb.matmul, a, b, out=c),
        bytes=3 * c.nbytes,
        flops=2 * size**3,
        logical=into(c),
    )


def _bytes(m: int, n: int, k: int, chapter: Any) -> Steps:
    a, w = integers((m, k), 0, 255, "u8"), integers((k, n), -128, 127, "s8", 1)
    c = integers((m, n), 0, 0, "s32")
    plan = tb.plan(tb.matmul, a, tb.pack_weights(w, src_dtype="u8"), out=c)
    return Steps(
        partial(chapter.byte_product, a, chapter.byte_strips(w), c),
        plan.run,
        bytes=a.nbytes + w.nbytes + c.nbytes,
        flops=2 * m * n * k,
        logical=into(c),
    )


def _nibbles(n: int, k: int, chapter: Any) -> Steps:
    scales = integers((k // 32, n), 1, 2, "f32")
    values = integers((k, n), -8, 7, "f32", 1) * scales.repeat(32, axis=0)
    w = tb.quantize(values, "s4", quant=tb.Quant(scales, block=(32, 1)))
    x, y = integers((1, k), -4, 4, "f32", 2), integers((1, n), 0, 0, "f32")
    operands = x[0], chapter.nibble_strips(w), scales, y[0]
    return Steps(
        partial(chapter.one_row, *operands),
        tb.plan(tb.matmul, x, tb.pack_weights(w), out=y).run,
        bytes=w.data.nbytes + scales.nbytes,
        flops=2 * n * k,
        logical=into(y),
    )


def _convolution(channels: int, chapter: Any) -> Steps:
    x = integers((56, 56, channels), -4, 4, "f32")
    w = integers((3, 3, channels, channels), -4, 4, "f32", 1)
    packed = tb.pack_weights(w.transpose(3, 2, 0, 1), "conv")

    def channels_first(image: Array) -> Array:
        return image.transpose(2, 0, 1)[np.newaxis]

    return Steps(
        partial(chapter.direct(w), x),
        partial(tb.conv, channels_first(x), packed, padding=1),
        bytes=2 * x.nbytes + w.nbytes,
        flops=2 * (3 * 56 - 2) ** 2 * channels**2,  # of the taps inside the image
        logical=channels_first,
    )


LADDERS = [
    *(
        Ladder("11-matmul", f"matmul {n}x{n}x{n} f32", partial(_matmul, n))
        for n in (64, 128, 256, 512, 1024)
    ),
    *(
        Ladder("12-brgemm", f"int8 dot {m}x{n}x{k} u8:s8", partial(_bytes, m, n, k))
        for m, n, k in ((48, 128, 256), (6, 2048, 2048), (96, 2048, 2048))
    ),
    *(
        Ladder("12-brgemm", f"int4 weights 1x{n}x{k} f32:s4", partial(_nibbles, n, k))
        for n, k in ((128, 256), (2048, 2048))
    ),
    *(
        Ladder("14-convolution", f"conv 56x56x{n} 3x3 f32", partial(_convolution, n))
        for n in (16, 32, 64, 128)
    ),
]
