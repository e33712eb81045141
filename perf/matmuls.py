"""The rivals of the matmul suites. Inputs are integers, so every sum is exact."""

from contextlib import suppress
from functools import partial
from typing import Any

from perf import onednn  # before NumPy

# isort: split
import numpy as np

import tilebook as tb
import tilebook_reference as ref
from perf import blas
from perf.cases import Shape
from perf.contest import Contest, check, integers, ours, size_of, wrong_share
from perf.numpy_peer import Array, Ways
from perf.workloads import Product
from tilebook.core.eltwise import ALGORITHMS

_RANGES = {"u8": (0, 255), "s8": (-128, 127), "s4": (-8, 7), "u4": (0, 15)}
_FLOATS = (-4, 4)  # every float type holds these, f4_e2m1 too


def matrices(case: Product) -> tuple[Array, Array]:
    """Integer types get their full range. Four-bit weights come as bytes."""
    a = integers((case.m, case.k), *_RANGES.get(case.src_type, _FLOATS), case.src_type)
    shape = (case.n, case.k) if case.transposed else (case.k, case.n)
    dtype = "s8" if case.group else case.weights_type
    w = integers(shape, *_RANGES.get(case.weights_type, _FLOATS), dtype, seed=1)
    return a, w.T if case.transposed else w


def truth(a: Array, w: Array) -> Array:
    wide = "f8" if a.dtype.kind in "iu" else "f4"
    result: Array = a.astype(wide, copy=False) @ w.astype(wide, copy=False)
    return result


def plain(case: Product, threads: int, with_onednn: bool) -> Contest:
    """All rivals read the same buffers, and pack what they like on each call."""
    a, w = matrices(case)
    src, weights, dst = tb.asarray(a), tb.asarray(w), _result(case, "f32")
    contest = _contest(case, src, weights, dst)
    if with_onednn:
        _enter(contest, _theirs(src, weights, dst))
    contest.rivals[blas.name()] = {"matmul": partial(np.matmul, a, w, np.asarray(dst))}
    check(contest.rivals, np.asarray(dst), truth(a, w))
    return contest


def packed(case: Product, threads: int, with_onednn: bool) -> Contest:
    """Each library has its weights in its own layout. Without oneDNN, BLAS runs."""
    a, w = matrices(case)
    is_integer = a.dtype.kind in "iu"
    src, dst = tb.asarray(a), _result(case, "s32" if is_integer else "f32")
    result, expected = np.asarray(dst), truth(a, w)
    contest = _contest(case, src, tb.pack_weights(w, src_dtype=a.dtype), dst)
    check(contest.rivals, result, expected)

    primitive = None
    if with_onednn:
        with suppress(onednn.Unimplemented):
            primitive = _theirs(src, tb.asarray(w), dst, "weights")
    if primitive is None:
        _enter_blas(contest, a, w, expected)
        return contest
    _enter(contest, primitive)
    if is_integer:
        contest.peer_wrong = wrong_share(primitive.run, result, expected)
    if contest.peer_wrong:  # without VNNI it is right only on halved weights
        primitive = _theirs(src, tb.asarray(w // 2), dst, "weights")
        expected = truth(a, w // 2)
    check({"oneDNN": {primitive.impl: primitive.run}}, result, expected)
    return contest


def narrow_weights(case: Product, threads: int, with_onednn: bool) -> Contest:
    """f32 rows times quantized weights, against BLAS on the values in f32."""
    a, stored = matrices(case)
    dst = _result(case, "f32")
    scales = 2 ** integers((case.k // case.group, case.n), -1, 1, "f32", seed=2)
    zeros = integers(scales.shape, 6, 9, "u8", seed=3) * (case.weights_type == "u4")
    groups = stored.reshape(-1, case.group, case.n).astype("f4")
    values = ((groups - zeros[:, None]) * scales[:, None]).reshape(stored.shape)
    if case.weights_type == "f4_e2m1":
        scales = scales.astype(onednn.TYPES["e8m0"][1])
    quant = tb.Quant(scales, zeros if zeros.any() else 0, block=(case.group, 1))
    weights = tb.quantize(values, case.weights_type, quant=quant)
    contest = _contest(case, tb.asarray(a), tb.pack_weights(weights), dst)
    expected = truth(a, values)
    check(contest.rivals, np.asarray(dst), expected)
    _enter_blas(contest, a, values, expected)
    return contest


def grouped(case: Product, threads: int, with_onednn: bool) -> Contest:
    """Bytes times quantized weights, each with a scale for every group. The rivals get
    the values in f32: BLAS of both, and tilebook's `the f32 path` of the rows alone."""

    def quantized(stored: Array, dtype: str, block: Shape) -> tb.Tensor:
        grid = tuple(n // group for n, group in zip(stored.shape, block, strict=True))
        quant = tb.Quant(integers(grid, 1, 2, "f16", seed=2), block=block)
        return tb.asarray(tb.reorder(stored, dtype=dtype), quant)

    # Small numbers in the rows keep the rivals' sums exact. No speed depends on that.
    src = quantized(integers((case.m, case.k), *_FLOATS, "s8"), "s8", (1, case.group))
    stored = integers((case.k, case.n), *_RANGES[case.weights_type], "s8", seed=1)
    w = quantized(stored, case.weights_type, (case.group, 1))
    a, values = (np.asarray(tb.dequantize(x)) for x in (src, w))
    dst, expected = _result(case, "f32"), truth(a, values)
    contest = _contest(case, src, tb.pack_weights(w), dst)
    _enter_blas(contest, a, values, expected)
    for_floats = tb.pack_weights(w, src_dtype="f32")
    contest.rivals["the f32 path"] = ours(tb.matmul, tb.asarray(a), for_floats, out=dst)
    both = {name: contest.rivals[name] for name in ("tilebook", "the f32 path")}
    check(both, np.asarray(dst), expected)
    return contest


def epilogue(case: Product, threads: int, with_onednn: bool) -> Contest:
    """The rival, `bare`, is tilebook's own product, stored as it was summed."""
    a, w = matrices(case)
    is_integer, sums = a.dtype.kind in "iu", truth(a, w)
    bare = _result(case, "s32" if is_integer else "f32")
    weights = tb.pack_weights(w, src_dtype=a.dtype)
    rival = ours(tb.matmul, tb.asarray(a), weights, out=bare)
    check({"bare": rival}, np.asarray(bare), sums)

    src, values = tb.asarray(a), sums.astype("f4")
    if is_integer:
        scales = 2 ** integers((case.n,), -9, -7, "f32", seed=2)
        src, values = tb.asarray(a, tb.Quant(0.5)), values * (0.5 * scales)
        scaled = tb.asarray(w, tb.Quant(scales, axis=1))
        weights = tb.pack_weights(scaled, src_dtype=a.dtype)
    bias = integers((case.n,), -8, 8, "f32", seed=3)
    quant = tb.Quant(4, 3) if case.requantize else None
    dst = _result(case, "u8" if quant else "f32", quant)
    post_ops = [tb.Eltwise(case.activation)]
    contest = _contest(
        case, src, weights, dst, bias=tb.asarray(bias), post_ops=post_ops
    )
    bound = ALGORITHMS[case.activation].bound  # an approximation has one
    activation = ref.eltwise_float64 if bound else ref.eltwise
    expected = activation(case.activation, values + bias)
    if quant:
        expected = ref.quantize(expected, "u1", quant.scale, quant.zero_point)
    allowed = bound.allowed(expected, 0.0) if bound else None
    check(contest.rivals, np.asarray(dst), expected, allowed)
    contest.rivals["bare"] = rival
    return contest


def _result(case: Product, dtype: str, quant: tb.Quant | None = None) -> tb.Tensor:
    return tb.empty(tb.Layout((case.m, case.n)), dtype, quant)


def _contest(
    case: Product, src: tb.Tensor, weights: tb.Tensor, dst: tb.Tensor, **options: Any
) -> Contest:
    ways = ours(tb.matmul, src, weights, out=dst, **options)
    flops = 2 * case.m * case.n * case.k
    return Contest({"tilebook": ways}, size_of(src, weights, dst), flops)


def _theirs(
    src: tb.Tensor, weights: tb.Tensor, dst: tb.Tensor, *free: str
) -> onednn.Primitive:
    a, b, c = map(onednn.wrap, (src, weights, dst))
    return onednn.matmul(a, b, c, free=free)


def _enter(contest: Contest, primitive: onednn.Primitive) -> None:
    contest.rivals["oneDNN"] = {primitive.impl: primitive.run}
    contest.fallback = onednn.is_fallback("matmul", primitive.impl)


def _enter_blas(contest: Contest, a: Array, w: Array, expected: Array) -> None:
    """On the same values in f32, with the weights in whichever order it likes."""
    result = np.asarray(tb.empty(tb.Layout(expected.shape), "f32"))
    a, ab, ba = (
        np.asarray(tb.reorder(x, tag, dtype="f32"))
        for x, tag in ((a, "ab"), (w, "ab"), (w, "ba"))
    )
    ways: Ways = {
        "f32": partial(np.matmul, a, ab, result),
        "f32, W.T": partial(np.matmul, a, ba, result),
    }
    check({blas.name(): ways}, result, expected)
    contest.rivals[blas.name()] = ways
