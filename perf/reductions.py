"""The rivals of the suites of reductions. Each is checked against NumPy in float64."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from perf import onednn  # before NumPy

# isort: split
import numpy as np

import tilebook as tb
import tilebook_reference as ref
from perf import plain_copy
from perf.contest import Contest, Mismatch, check, integers, ours, size_of
from perf.numpy_peer import Array, Ways
from perf.onednn import reductions as theirs
from perf.reduction_cases import Pool, Rows

EPS = 1e-5
# Of a result's size. No rival states a bound, and PyTorch's bf16 rounds on the way.
_TOLERANCE = {"f32": 2e-5, "bf16": 2**-6, "u8": 0}


def contest(case: Rows | Pool, threads: int, with_onednn: bool) -> Contest:
    x, affine = operands(case)
    truth = _truth(case, np.asarray(x).astype(float), affine)
    y = tb.empty(tb.Layout(truth.shape, case.tag), case.dtype)
    found = Contest({"tilebook": _ours(case, x, affine, y)}, size_of(x, y))
    if with_onednn:
        with suppress(onednn.Unimplemented):
            primitive = _onednn(case, *map(onednn.wrap, (x, y, *affine)))
            found.rivals["oneDNN"] = {primitive.impl: primitive.run}
            found.fallback = onednn.is_fallback(case.primitive, primitive.impl)
    # A norm's results are sums that may cancel, so their errors are not relative.
    allowed = _TOLERANCE[case.dtype] * (np.abs(truth) + 4 * (case.primitive == "norm"))
    allowed += 0.5 if case.dtype == "u8" else 1e-30
    expected, room = (_as_stored(values, y) for values in (truth, allowed))
    check(found.rivals, y.data, expected, room)
    if find_spec("torch") and case.dtype != "u8" and not x.layout.inner_blocks:
        run = _pytorch(case, x, affine, threads)
        if not (abs(run().float().numpy() - truth) <= allowed).all():
            raise Mismatch("PyTorch is wrong")
        found.rivals["PyTorch"] = {"allocates its result": run}
    found.rivals["copy"] = plain_copy.ways(found.bytes, threads)
    return found


def operands(case: Rows | Pool) -> tuple[tb.Tensor, list[tb.Tensor]]:
    """The source, and a norm's weight and bias, which oneDNN wants in f32."""
    values = integers(case.shape, 0, 255, "f32")
    if case.primitive in ("softmax", "norm"):
        values = (values - 100) / 16
    if case.primitive == "reduce":  # even a running sum of these is exact
        values %= 4
    count = {"layer_norm": 2, "rms_norm": 1}.get(case.op, 0)
    affine = [integers(case.shape[-1:], 1, 16, "f32", seed) for seed in range(count)]
    return tb.reorder(values, case.tag, dtype=case.dtype), [
        tb.reorder(a / 8) for a in affine
    ]


def _as_stored(values: Array, like: tb.Tensor) -> Array:
    return tb.reorder(values.astype("f4"), like.layout).data


def _truth(case: Rows | Pool, x: Array, affine: list[tb.Tensor]) -> Array:
    if isinstance(case, Pool):
        return ref.pool(case.op, x, *_windows(case).values())
    match case.op:
        case "softmax" | "log_softmax":
            return ref.softmax(x, case.axes[0], log=case.op == "log_softmax")
        case "layer_norm" | "rms_norm":
            norm = getattr(ref, case.op)
            return np.asarray(norm(x, *map(np.asarray, affine), eps=EPS))
    return ref.reduce(case.op, x, case.axes, keepdims=True)


def _windows(case: Pool) -> dict[str, Any]:
    return {
        "kernel_size": (case.taps,) * 2,
        "stride": (case.stride,) * 2,
        "padding": ((case.padding,) * 2,) * 2,
        "dilation": (1, 1),
    }


def _ours(
    case: Rows | Pool, x: tb.Tensor, affine: list[tb.Tensor], y: tb.Tensor
) -> Ways:
    if isinstance(case, Pool):
        slide = {"stride": case.stride, "padding": case.padding}
        return ours(tb.pool, case.op, x, case.taps, **slide, out=y)
    match case.op:
        case "softmax" | "log_softmax":
            log = case.op == "log_softmax"
            return ours(tb.softmax, x, case.axes[0], log=log, out=y)
        case "layer_norm" | "rms_norm":
            return ours(getattr(tb, case.op), x, *affine, eps=EPS, out=y)
    return ours(tb.reduce, case.op, x, case.axes, keepdims=True, out=y)


def _onednn(
    case: Rows | Pool, x: onednn.Memory, y: onednn.Memory, *affine: onednn.Memory
) -> onednn.Primitive:
    if isinstance(case, Pool):
        return theirs.pooling(case.op, x, y, **_windows(case))
    match case.op:
        case "softmax" | "log_softmax":
            return theirs.softmax(x, y, case.axes[0], case.op == "log_softmax")
        case "layer_norm":
            return theirs.layer_norm(x, y, affine[0], affine[1], EPS)
        case "rms_norm":
            return theirs.layer_norm(x, y, affine[0], eps=EPS, rms=True)
    return theirs.reduction(case.op, x, y)


def _pytorch(
    case: Rows | Pool, x: tb.Tensor, affine: list[tb.Tensor], threads: int
) -> Callable[[], Any]:
    """On the very memory of x."""
    torch = import_module("torch")
    torch.set_num_threads(threads)
    v, functions = torch.from_dlpack(x), torch.nn.functional
    if isinstance(case, Pool):
        pool = getattr(functions, f"{case.op}_pool2d")
        return partial(pool, v, case.taps, case.stride, case.padding)
    match case.op:
        case "softmax" | "log_softmax":
            return partial(getattr(functions, case.op), v, case.axes[0])
        case "layer_norm" | "rms_norm":
            tables = (torch.from_dlpack(a).to(v.dtype) for a in affine)
            return partial(getattr(functions, case.op), v, v.shape[-1:], *tables, EPS)
    reduce = getattr(torch, "amax" if case.op == "max" else case.op)
    return partial(reduce, v, case.axes, keepdim=True)


def numpy_ways(case: Rows | Pool, src: tb.Tensor, dst: tb.Tensor) -> Ways:
    """For a sum, and for max pooling without padding."""
    x, y = np.asarray(src), np.asarray(dst)
    if isinstance(case, Rows):
        return {"sum": partial(np.sum, x, case.axes, out=y, keepdims=True)}
    windows = np.lib.stride_tricks.sliding_window_view(x, (case.taps,) * 2, (2, 3))
    windows = windows[:, :, :: case.stride, :: case.stride]
    first, *others = (windows[..., i, j] for i, j in np.ndindex(windows.shape[4:]))

    def run() -> None:
        y[...] = first
        for tap in others:
            np.maximum(y, tap, out=y)

    return {"tap by tap": run}
