"""All suites: their cases, what each needs, and how to race one case of any."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from perf import onednn  # before NumPy

# isort: split
import tilebook as tb
from perf import (
    attention,
    blas,
    cases,
    clblast,
    convolutions,
    entrants,
    ladders,
    matmuls,
    quantizing,
    reduction_cases,
    reductions,
    sizes,
    workloads,
)
from perf.contest import Contest, Mismatch, timed
from perf.measure import measure
from perf.reduction_cases import Pool, Rows
from perf.workloads import DEVICE_SUITES
from tilebook.backends.numba.product.levels import CAP, level
from tilebook.viz.results import DEVICE, Result

_Contested = (
    workloads.Workload | Rows | Pool | attention.Heads | sizes.Sized | ladders.Ladder
)
AnyCase = cases.Case | _Contested
SUITES: dict[str, Sequence[AnyCase]] = {
    **cases.SUITES,
    **workloads.SUITES,
    **reduction_cases.SUITES,
    **attention.SUITES,
    sizes.SUITE: sizes.CASES,
    ladders.SUITE: ladders.CASES,
}

_Prepare = Callable[[Any, int, bool], Contest]
_CONTESTS: dict[str, _Prepare] = {
    "quantize": quantizing.given,
    "find_scales": quantizing.found,
    "matmul": matmuls.plain,
    "matmul_packed": matmuls.packed,
    "matmul_int8": matmuls.packed,
    "matmul_bf16": matmuls.packed,
    "matmul_int4": matmuls.narrow_weights,
    "matmul_grouped": matmuls.grouped,
    "matmul_epilogue": matmuls.epilogue,
    "conv": convolutions.layer,
    "conv_int8": convolutions.layer,
    "conv_bf16": convolutions.layer,
    **dict.fromkeys(reduction_cases.SUITES, reductions.contest),
    **dict.fromkeys(attention.SUITES, attention.contest),
    sizes.SUITE: entrants.everyone,
    ladders.SUITE: ladders.contest,
}


def why_not(suite: str) -> str | None:
    """What this machine lacks for a suite."""
    if suite in DEVICE_SUITES and "opencl" not in tb.available_backends():
        return "no OpenCL device works here, and `tilebook info` says why"
    if suite == "opencl_gemm" and clblast.path() is None:
        return "CLBlast is not installed; `python scripts/native.py clblast` gets it"
    if suite == ladders.SUITE and level().name == "amx":
        return f"simd has no AMX tiles, so it needs {CAP}=avx512_bf16"
    return None


def thread_counts(suite: str, cores: int) -> Sequence[int]:
    if suite == sizes.SUITE:
        return sizes.thread_counts(cores)
    return (1,) if suite == ladders.SUITE else (1, cores)


def conditions(suite: str) -> dict[str, str]:
    """What a suite's figures depend on, beside the processor and the versions."""
    if suite in attention.SUITES:
        return attention.conditions()
    if suite not in DEVICE_SUITES:
        return {}
    from perf import on_device  # loads PyOpenCL

    rival = {"CLBlast": clblast.version()} if suite == "opencl_gemm" else {}
    return on_device.conditions() | rival


def contest(case: _Contested, threads: int, with_onednn: bool) -> Contest:
    """The rivals of a case, checked. Each library already has its thread count."""
    if case.primitive in DEVICE_SUITES:
        from perf import on_device  # loads PyOpenCL

        prepare: _Prepare = on_device.CONTESTS[case.primitive]
    else:
        prepare = _CONTESTS[case.primitive]
    try:
        return prepare(case, threads, with_onednn)
    except Mismatch as error:
        raise Mismatch(f"{case.primitive} {case.name}: {error}") from None


def race(
    case: AnyCase,
    threads: int,
    rounds: int,
    with_onednn: bool,
    alone: Mapping[str, float],
) -> Result:
    """Check and time a case. `alone` has its times on one thread, if they are known."""
    if isinstance(case, cases.Case):
        return measure(case, threads, rounds, with_onednn)
    host_threads = 1 if threads == DEVICE else threads
    tb.set_num_threads(host_threads)
    if with_onednn:
        onednn.set_threads(host_threads)
    with blas.threads(host_threads):
        ready = contest(case, threads, with_onednn)
        seconds, impls = timed(ready.rivals, rounds, {**alone, **ready.alone})
    head = case.primitive, case.name, threads, ready.bytes, seconds, impls
    return Result(*head, ready.fallback, ready.flops, ready.peer_wrong)
