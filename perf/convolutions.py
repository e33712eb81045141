"""The rivals of the conv suites. Inputs are integers, so every sum is exact."""

from functools import partial
from typing import Any

from perf import onednn  # before NumPy

# isort: split
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import tilebook as tb
import tilebook_reference as ref
from perf.contest import Contest, check, integers, ours, size_of, wrong_share
from perf.numpy_peer import Array
from perf.workloads import Layer

_SRC_SCALE, _DST_SCALE = 0.5, 2.0


def layer(case: Layer, threads: int, with_onednn: bool) -> Contest:
    """f32 or bf16; or u8 times s8, with a scale a filter, requantized to u8."""
    is_integer = case.primitive == "conv_int8"
    pixels = case.batch, case.side, case.side, case.channels
    filters = case.outputs, case.channels // case.groups, case.taps, case.taps
    if is_integer:
        x, w = integers(pixels, 0, 255, "u8"), integers(filters, -128, 127, "s8", 1)
    else:
        dtype = "bf16" if case.primitive == "conv_bf16" else "f32"
        x, w = integers(pixels, -4, 4, dtype), integers(filters, -4, 4, dtype, 1)
    bias = integers((case.outputs,), -8, 8, "f32", seed=2)
    # These spread the sums over the range of u8.
    spread = 6 + round(np.log2(w[0].size) / 2)
    scales = 2 ** -integers(bias.shape, spread - 1, spread, "f32", seed=3)
    quants = tb.Quant(_SRC_SCALE), tb.Quant(scales, axis=0), tb.Quant(_DST_SCALE)
    x_quant, w_quant, y_quant = quants if is_integer else (None,) * 3

    side = (case.side - 1) // case.stride + 1
    src = tb.asarray(x.transpose(0, 3, 1, 2), x_quant)
    layout = tb.Layout((case.batch, case.outputs, side, side), "nhwc")
    dst = tb.empty(layout, x.dtype, y_quant)
    result = np.asarray(dst).transpose(0, 2, 3, 1)

    def expected(w: Array) -> Array:
        sums = by_taps(case, x.astype("f4", copy=False), taps_first(w))
        if not is_integer:
            return np.add(sums, bias, out=sums).astype(x.dtype, copy=False)
        return ref.quantize(sums * (_SRC_SCALE * scales) + bias, "u1", _DST_SCALE)

    weights = tb.pack_weights(
        tb.asarray(w, w_quant), "conv", groups=case.groups, src_dtype=x.dtype
    )
    how = {"stride": case.stride, "padding": case.taps // 2, "groups": case.groups}
    ways = ours(tb.conv, src, weights, bias=tb.asarray(bias), out=dst, **how)
    contest = Contest({"tilebook": ways}, size_of(src, weights, dst), case.flops)
    truth = expected(w)
    check(contest.rivals, result, truth)

    def against_numpy() -> Contest:
        run = partial(by_taps, case, x.astype("f4"), taps_first(w))
        contest.rivals["NumPy"] = {"f32, by taps": run}
        return contest

    if not with_onednn:
        return against_numpy()

    def theirs(w: Array) -> tuple[onednn.Primitive, Any]:
        weights = tb.asarray(w, w_quant)
        if case.groups > 1:
            weights = weights.reshape(case.groups, -1, *w.shape[1:])
        target = onednn.wrap(dst)
        primitive = onednn.convolution(
            onednn.wrap(src),
            onednn.wrap(weights),
            target,
            onednn.wrap(tb.asarray(bias)),
            free=("src", "weights", "dst"),
            stride=[case.stride] * 2,
            padding=[(case.taps // 2, case.taps // 2)] * 2,
            dilation=[1, 1],
        )
        return primitive, partial(onednn.collect, primitive, target)

    try:
        primitive, collect = theirs(w)
    except onednn.Unimplemented:  # bf16 needs AVX-512
        return against_numpy()
    contest.rivals["oneDNN"] = {primitive.impl: primitive.run}
    contest.fallback = onednn.is_fallback("conv", primitive.impl)
    if is_integer:
        contest.peer_wrong = wrong_share(collect, result, truth)
    if contest.peer_wrong:  # without VNNI it is right only on halved weights
        collect, truth = theirs(w // 2)[1], expected(w // 2)
    check({"oneDNN": {primitive.impl: collect}}, result, truth)
    return contest


def taps_first(w: Array) -> Array:
    return np.ascontiguousarray(w.transpose(2, 3, 1, 0), "f4")


def by_taps(case: Layer, x: Array, w: Array) -> Array:
    """NumPy's convolution, channels last: one product for each tap of the filter."""
    pad = [case.taps // 2] * 2
    padded = np.pad(x, [(0, 0), pad, pad, (0, 0)])
    side = (case.side - 1) // case.stride + 1
    sums = np.zeros((len(x), side, side, case.outputs), "f4")
    for i, j in np.ndindex(case.taps, case.taps):
        seen = padded[:, i :: case.stride, j :: case.stride][:, :side, :side]
        sums += seen * w[i, j] if case.groups > 1 else np.tensordot(seen, w[i, j], 1)
    return sums


def by_windows(case: Layer, x: Array, w: Array, bias: Array, out: Array) -> None:
    """The same without groups, as one product for each image, on copied windows."""
    pad, every = [case.taps // 2] * 2, slice(None, None, case.stride)
    for image, result in zip(x, out, strict=True):
        padded = np.pad(image, [pad, pad, (0, 0)])
        windows = sliding_window_view(padded, w.shape[:3])[every, every, 0]
        np.add(np.tensordot(windows, w, 3), bias, out=result)
