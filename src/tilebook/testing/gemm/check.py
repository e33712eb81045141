"""Tests anyone's matrix product, with no tolerance."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

import tilebook_reference as ref
from tilebook.core.arguments import integers
from tilebook.testing.gemm.diagnosis import Finding, diagnose
from tilebook.testing.gemm.probes import Shape, probes
from tilebook.testing.gemm.trial import Kernel
from tilebook.testing.gemm_types import gemm_types, natural
from tilebook.testing.report import Report


@dataclass(frozen=True, repr=False, eq=False)
class GemmReport(Report):
    """What `check_gemm` found. It is true if the kernel passed.

    Attributes:
        ok: Whether every result was right.
        diagnosis: The likely cause, what to do about it, and the first wrong element.
        cause: The cause in a few words, such as "dropped K tail"; None if it passed.
        shape: (M, N, K) of the smallest failure found; None if it passed.
        inputs: The arrays "a" and "b" of that failure.
        results: Its "wanted" result and, if there was one, its "actual" result.
    """

    cause: str | None = None
    shape: Shape | None = None


def check_gemm(
    fn: Callable[[Any, Any], Any],
    *,
    src: Any = "f32",
    wei: Any = None,
    dst: Any = None,
    shapes: Iterable[tuple[int, int, int]] = (),
    seed: int = 0,
    strict: bool = False,
) -> GemmReport:
    """Test a matrix product exactly, shrink a failure, and name its likely cause.

    A right kernel adds in any order, in f32 or wider (s32 for integers), and converts
    once to `dst`: to nearest, ties to even, with saturation if `dst` is an integer.

    Args:
        fn: Takes row-major NumPy arrays of shapes (M, K) and (K, N), and returns their
            product in `dst`, as anything that `np.asarray` takes.
        src: The type of its first argument.
        wei: The type of its second; by default `src`.
        dst: The type of its result; by default s32 for integers, else f32.
        shapes: More (M, N, K) to try. The built-in ones cross tiles of up to 64 x 64
            with blocks of 256 along K, go further one axis at a time, and are never
            empty.
        seed: Chooses the data.
        strict: Raise AssertionError unless the kernel passes.

    Returns:
        A report. An exception from `fn` is reported too, not raised.

    >>> check_gemm(np.matmul).ok
    True
    >>> def kernel(a, b):
    ...     k = len(b) // 8 * 8
    ...     return a[:, :k] @ b[:k]
    >>> report = check_gemm(kernel)
    >>> report.cause, report.shape
    ('dropped K tail', (1, 1, 1))
    """
    if not callable(fn):
        raise TypeError(
            f"fn is of type {type(fn).__name__}, which cannot be called. Pass the "
            "kernel, not its result: lambda a, b: kernel(a, b)."
        )
    types, extra = gemm_types(src, wei, dst), _shapes(shapes)
    kernel = Kernel(fn, types, np.random.default_rng(natural(seed, "seed")))
    name = f"{getattr(fn, '__name__', type(fn).__name__)} ({types})"
    planned = list(probes(types, extra))
    for family, shape in planned:
        if (trial := kernel.probe(family, shape)).fault:
            report = _report(name, diagnose(kernel, trial))
            if strict:
                raise AssertionError(str(report))
            return report
    return GemmReport(name, "correct", f"All {len(planned)} products were exact.")


def _shapes(shapes: Any) -> list[Shape]:
    given = shapes if isinstance(shapes, Iterable) else [shapes]
    found = [integers(shape, "each of shapes") for shape in given]
    for shape in found:
        if len(shape) != 3 or min(shape) < 0:
            raise ValueError(
                f"shapes holds {shape}, which is not (M, N, K). Pass a list of three "
                "sizes each, such as [(128, 128, 512)]."
            )
    return [(m, n, k) for m, n, k in found]


def _report(name: str, finding: Finding) -> GemmReport:
    trial = finding.smallest
    types, (m, n, k) = trial.types, trial.shape
    inputs = {"a": trial.a.astype(types.src), "b": trial.b.astype(types.wei)}
    results = {"wanted": ref.convert(trial.exact, types.dst)}
    if trial.actual is not None:
        results["actual"] = trial.actual
    where = f"With M={m}, N={n}, K={k}"
    if trial.breach:
        diagnosis = f"{where}: {finding.cause}. {finding.advice}"
    else:
        i, j = np.argwhere(trial.wrong)[0]
        wanted, actual = (f"{float(x[i, j]):.10g}" for x in results.values())
        diagnosis = (
            f"Likely cause: {finding.cause}. {finding.advice} "
            f"{where}, element [{i}, {j}] should hold {wanted} but holds {actual}."
        )
    return GemmReport(
        name, "wrong", diagnosis, inputs, results, finding.cause, trial.shape
    )
