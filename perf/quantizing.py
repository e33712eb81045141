"""The rivals of the suites that quantize: with given scales, and finding them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from perf import onednn  # before NumPy

# isort: split
import ml_dtypes
import numpy as np

import tilebook as tb
from perf import plain_copy
from perf.contest import Contest, Mismatch, check, integers, ours, size_of
from perf.numpy_peer import Array, Ways
from perf.workloads import Scaled, Search

_PIECE = 2**17  # elements that NumPy keeps in cache through all its passes
_LARGEST = {"s8": 127, "s4": 7, "u4": 15, "f4_e2m1": 6}


def operands(case: Scaled) -> tuple[tb.Tensor, tb.Tensor]:
    """Scales are powers of two, so that multiplying and dividing give equal bits."""

    def quant(dtype: str, scale: float) -> tb.Quant | None:
        if dtype in ("f32", "bf16"):
            return None
        if case.axis is None:
            return tb.Quant(scale, case.zero_point)
        scales = scale * 2.0 ** (np.arange(case.shape[case.axis]) % 3)
        return tb.Quant(scales, case.zero_point, axis=case.axis)

    def tensor(tag: str, dtype: str, scale: float) -> tb.Tensor:
        return tb.empty(tb.Layout(case.shape, tag), dtype, quant(dtype, scale))

    src = tensor(case.src_tag, case.src_type, 0.25)
    # Halves of these hit the ties of rounding, and saturate a byte.
    src.data[:] = integers(src.data.shape, -600, 600, src.dtype)
    return src, tensor(case.dst_tag, case.dst_type, 2 if src.quant is None else 0.5)


def _call(src: tb.Tensor, dst: tb.Tensor, backend: str | None = None) -> Ways:
    if dst.quant is None:
        return ours(tb.dequantize, src, out=dst, backend=backend)
    return ours(tb.quantize, src, dst.dtype, quant=dst.quant, out=dst, backend=backend)


def given(case: Scaled, threads: int, with_onednn: bool) -> Contest:
    src, dst = operands(case)
    contest = Contest({"tilebook": _call(src, dst)}, size_of(src, dst))
    if with_onednn:
        with suppress(onednn.Unimplemented):
            primitive = onednn.reorder(onednn.wrap(src), onednn.wrap(dst))
            contest.rivals["oneDNN"] = {primitive.impl: primitive.run}
            contest.fallback = onednn.is_fallback("reorder", primitive.impl)
    (witness,) = (contest.rivals.get("oneDNN") or _call(src, dst, "reference")).values()
    witness()
    result = dst.data.view(f"u{dst.data.itemsize}")
    check(contest.rivals, result, result.copy())
    contest.rivals["copy"] = plain_copy.ways(contest.bytes, threads)
    return contest


def numpy_given(src: tb.Tensor, dst: tb.Tensor) -> Ways:
    """From f32 to integers in the same layout, with one scale and one zero point."""
    assert dst.quant is not None
    factor, zero = 1 / dst.quant.scale.item(), dst.quant.zero_point.item()
    x, y, limits = src.data, dst.data, np.iinfo(dst.dtype)
    low, high = np.float32(limits.min), np.float32(limits.max)
    work = np.empty_like(x)

    def run(step: int) -> None:
        for at in range(0, len(x), step):
            piece = x[at : at + step]
            v = np.multiply(piece, factor, out=work[: len(piece)])
            np.add(v, zero, out=v).clip(low, high, out=v)
            np.rint(v, out=y[at : at + step], casting="unsafe")

    return {"at once": partial(run, len(x)), "in pieces": partial(run, _PIECE)}


def found(case: Search, threads: int, with_onednn: bool) -> Contest:
    """oneDNN does not look for scales. The copy is one of the input."""
    x = integers(case.shape, -2000, 2000, "f32")
    x *= np.linspace(0.001, 0.002, len(x), dtype="f4")[:, None]
    src, dst = tb.asarray(x), tb.empty(tb.Layout(case.shape), case.dtype)

    def run() -> tb.Tensor:
        how = {"block": case.block, "scale_dtype": case.scale_dtype}
        return tb.quantize(src, case.dtype, out=dst, **how)  # type: ignore[arg-type]

    quant, stored = run().quant, dst.data.view(np.uint8)
    assert quant is not None
    ways = numpy_ways(case, x, stored)
    check({"NumPy": ways}, stored, stored.copy())
    for name, way in ways.items():
        if not np.array_equal(way(), quant.scale.astype("f4").ravel()):
            raise Mismatch(f"NumPy ({name}) finds other scales")
    copies = plain_copy.ways(2 * x.nbytes, threads)
    rivals: dict[str, Ways] = {"tilebook": {"numba": run}, "NumPy": {**ways}}
    return Contest(rivals | {"copy": copies}, size_of(src, dst) + quant.scale.nbytes)


def numpy_ways(case: Search, x: Array, out: Array) -> dict[str, Callable[[], Array]]:
    """Each fills the bytes `out`, and returns the scales."""
    rows, columns = (b or n for b, n in zip(case.block, x.shape, strict=True))
    blocks = x.reshape(len(x) // rows, rows, -1, columns)
    targets = out.reshape(len(blocks), -1)
    work = np.empty_like(blocks)

    def run(step: int) -> Array:
        scales = []
        for at in range(0, len(blocks), step):
            piece = blocks[at : at + step]
            scale = _quantize(
                case.dtype, piece, work[: len(piece)], targets[at:][:step]
            )
            scales.append(scale.ravel())
        return np.concatenate(scales)

    steps = {max(1, _PIECE // blocks[0].size): "in pieces", len(blocks): "at once"}
    return {name: partial(run, step) for step, name in steps.items()}


def _quantize(dtype: str, x: Array, v: Array, out: Array) -> Array:
    """Blocks lie along axes 1 and 3. No block here is all zeros."""
    top, within = _LARGEST[dtype], (1, 3)
    if dtype == "u4":
        low = x.min(within, keepdims=True, initial=0)
        scale = (x.max(within, keepdims=True, initial=0) - low) / top
    else:
        reach = np.abs(x, out=v).max(within, keepdims=True)
        scale = reach / top
        if dtype == "f4_e2m1":  # the power of two below, over that below 6
            scale = (reach.view("i4") & 0x7F800000).view("f4") / 4
    np.multiply(x, 1 / scale, out=v)
    if dtype == "u4":
        np.clip(np.add(v, np.rint(-low / scale), out=v), 0, top, out=v)
    v = v.reshape(len(v), -1)
    if dtype == "s8":
        np.rint(v, out=out.view("i1"), casting="unsafe")
        return np.asarray(scale)
    if dtype == "f4_e2m1":
        codes = v.astype(ml_dtypes.float4_e2m1fn)  # it saturates
    else:
        codes = np.rint(v, out=v).astype("i1")
    pairs = codes.view("<u2") & 0x0F0F
    np.bitwise_or(pairs, pairs >> 4, out=out, casting="unsafe")
    return np.asarray(scale)
