"""The rivals of `sizes`: another suite's contest, joined by the other back ends."""

from functools import partial

from perf import onednn  # noqa: F401  (before NumPy)

# isort: split
import numpy as np

import tilebook as tb
from perf import (
    blas,
    convolutions,
    matmuls,
    measure,
    numpy_peer,
    quantizing,
    reductions,
)
from perf.cases import Case
from perf.contest import Call, Contest, call_of, check, ours
from perf.numpy_peer import Ways
from perf.reduction_cases import Pool, Rows
from perf.sizes import REFERENCE_BYTES, REFERENCE_FLOPS, Blocks, Sized
from perf.workloads import Layer, Product, Scaled

_ORDER = "tilebook", "oneDNN", "NumPy", "copy", "OpenCL", "reference"


def everyone(sized: Sized, threads: int, with_onednn: bool) -> Contest:
    """`tilebook` is the Numba back end. The contest has checked it; the newcomers must
    give its result."""
    contest = _contest(sized, threads, with_onednn)
    rivals = contest.rivals
    call = call_of(rivals["tilebook"])
    result = call().data
    expected = result.copy()

    new = {"NumPy": _numpy(sized, call, rivals)}
    if contest.bytes <= REFERENCE_BYTES and contest.flops <= REFERENCE_FLOPS:
        options = call.keywords | {"backend": "reference"}
        new["reference"] = ours(call.func, *call.args, **options)
    check(new, result, expected)
    if "opencl" in tb.available_backends():
        from perf import on_device  # loads PyOpenCL

        new["OpenCL"] = on_device.resident(call, expected)
    rivals |= new
    contest.rivals = {name: rivals[name] for name in _ORDER if name in rivals}
    return contest


def _contest(sized: Sized, threads: int, with_onednn: bool) -> Contest:
    match case := sized.case:
        case Case():
            return measure.contest(case, threads, with_onednn)
        case Scaled():
            return quantizing.given(case, threads, with_onednn)
        case Product():
            return matmuls.plain(case, threads, with_onednn)
        case Blocks():
            return _brgemm(case, threads, with_onednn)
        case Layer():
            return convolutions.layer(case, threads, with_onednn)
        case Rows() | Pool():
            return reductions.contest(case, threads, with_onednn)


def _brgemm(case: Blocks, threads: int, with_onednn: bool) -> Contest:
    """The rivals do the same sum as one matmul, on blocks that are joined already."""
    joined = Product("matmul", case.m, case.n, case.count * case.k)
    contest = matmuls.plain(joined, threads, with_onednn)
    matmul = call_of(contest.rivals.pop("tilebook"))
    for rival, ways in contest.rivals.items():
        contest.rivals[rival] = {f"{x}, joined": run for x, run in ways.items()}

    (a, b), dst = matmul.args, matmul.keywords["out"]
    lefts = a.reshape(case.m, case.count, case.k).transpose(1, 0, 2)
    blocks = tb.reorder(lefts, "abc"), b.reshape(case.count, case.k, case.n)
    ways = ours(tb.brgemm, *blocks, out=dst)
    check({"tilebook": ways}, np.asarray(dst), matmuls.truth(*map(np.asarray, (a, b))))
    contest.rivals["tilebook"] = ways
    return contest


def _numpy(sized: Sized, call: Call, rivals: dict[str, Ways]) -> Ways:
    src, dst = call.args[0], call.keywords["out"]
    match case := sized.case:
        case Case(primitive="reorder"):
            return numpy_peer.reorder(src, dst)
        case Case():
            return rivals["NumPy"]
        case Scaled():
            return quantizing.numpy_given(src, dst)
        case Layer():
            x, y = (np.asarray(t).transpose(0, 2, 3, 1) for t in (src, dst))
            w = convolutions.taps_first(np.asarray(call.args[1]))
            bias = np.asarray(call.keywords["bias"])
            return {"im2col": partial(convolutions.by_windows, case, x, w, bias, y)}
        case Rows() | Pool():  # the op comes first
            return reductions.numpy_ways(case, call.args[1], dst)
        case Product() | Blocks():
            return rivals[blas.name()]
