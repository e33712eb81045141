"""Tests anyone's matrix product, with no tolerance."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import tilebook_reference as ref
from tilebook.core.arguments import flag, integers
from tilebook.testing.calls import options
from tilebook.testing.calls.brief import BriefReport
from tilebook.testing.calls.caller import Caller, check_c_function
from tilebook.testing.gemm import handing, twists
from tilebook.testing.gemm.contract import checked_contract
from tilebook.testing.gemm.probes import Shape
from tilebook.testing.gemm.search import search
from tilebook.testing.gemm.trial import Finding, Kernel, Trial
from tilebook.testing.gemm_types import natural


@dataclass(frozen=True, repr=False, eq=False)
class GemmReport(BriefReport):
    """What `check_gemm` found. It is true if the kernel passed.

    Attributes:
        ok: Whether every result was right.
        diagnosis: The likely cause, what to do about it, and the first wrong element.
        cause: The cause in a few words, such as "dropped K tail"; None if it passed.
            Several are joined by "and", and the fields below are for the first.
        shape: (M, N, K) of the smallest failure found; None if it passed.
        inputs: The matrices "a" and "b" of that failure, and any other arguments that
            it needs. They are whole, though a printed report abridges them.
        results: Its "wanted" result and, if there was one, its "actual" result.
        caveat: If it passed, what could not be checked, or else None.
    """

    cause: str | None = None
    shape: Shape | None = None


def check_gemm(
    fn: Callable[..., Any],
    arguments: str = "a b",
    *,
    src: Any = "f32",
    wei: Any = None,
    dst: Any = None,
    shapes: Iterable[tuple[int, int, int]] = (),
    multiples: tuple[int, int, int] = (1, 1, 1),
    a_block: Sequence[int | None] | None = None,
    b_block: Sequence[int | None] | None = None,
    scale_dtype: Any = "f32",
    accumulates: bool = False,
    align: int = 1,
    isolate: bool | None = None,
    timeout: float = 10,
    seed: int = 0,
    strict: bool = False,
) -> GemmReport:
    """Test a matrix product exactly, shrink a failure, and name its likely cause.

    A right kernel adds in any order, in f32 or wider (s32 for integers), and converts
    once to `dst`: to nearest, ties to even, with saturation if `dst` is an integer.

    Args:
        fn: The kernel: any Python callable, or a function of a ``ctypes`` library.
        arguments: The names of its arguments, in order, such as
            ``"m n k a lda b ldb c ldc"``. Each one that is named is tested. `a` and
            `b` are row-major NumPy arrays of shapes (M, K) and (K, N). Without `c`,
            the kernel returns their product, as anything that `np.asarray` takes.
        src: The type of `a`.
        wei: The type of `b`; by default `src`.
        dst: The type of the result; by default s32 for integers with no scale, else
            f32.
        shapes: More (M, N, K) to try. The built-in ones cross tiles of up to 64 x 64
            with blocks of 256 along K, go further one axis at a time, and are never
            empty.
        multiples: M, N and K are always multiples of these.
        a_block: The rows and columns of `a` that share a scale and a zero point. None
            is a whole axis, so ``(1, None)`` gives each row its own. By default the
            kernel gets one number for the whole matrix, and no table.
        b_block: The same for `b`. ``(32, 1)`` is groups of 32 along K.
        scale_dtype: The type of a table of scales: f32, f16, bf16 or e8m0.
        accumulates: The kernel adds the product to `c`, as if beta were 1.
        align: The bytes to which the kernel needs its buffers aligned.
        isolate: Run the kernel in a child process, between guard pages. By default it
            does if it takes `c`.
        timeout: The seconds after which one call in that process counts as a hang.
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
    >>> check_gemm(kernel, multiples=(1, 1, 8)).ok
    True
    >>> def adds(a, b, c):
    ...     c += a @ b
    >>> check_gemm(adds, "a b c").cause
    'c never zeroed'
    """
    options.function(fn, "lambda a, b: kernel(a, b)")
    contract = checked_contract(
        arguments,
        (src, wei, dst),
        multiples,
        {"a": a_block, "b": b_block},
        scale_dtype,
        flag(accumulates, "accumulates"),
        align,
    )
    check_c_function(fn, contract.arguments, contract.takes_c, "c")
    extra = _shapes(shapes, contract.multiples)
    random = np.random.default_rng(natural(seed, "seed"))
    isolate = contract.takes_c if isolate is None else flag(isolate, "isolate")
    collect = None if contract.takes_c else _copy
    choices = twists.choices(contract, fences=isolate or contract.takes_c)
    with Caller(fn, collect, isolate, options.timeout(timeout)) as caller:
        kernel = Kernel(caller, contract, random, contract.multiples)
        findings, count = search(kernel, choices, extra)
    name = f"{getattr(fn, '__name__', type(fn).__name__)} ({contract.types})"
    if not findings:
        diagnosis = f"All {count} matrix products were exact."
        return GemmReport(name, "correct", diagnosis, caveat=caller.caveat)
    report = _report(name, findings)
    if strict:
        raise AssertionError(str(report))
    return report


def _copy(result: Any) -> Any:
    return np.asarray(result).copy()


def _shapes(shapes: Any, multiples: Shape) -> list[Shape]:
    given = shapes if isinstance(shapes, Iterable) else [shapes]
    found = [integers(shape, "each of shapes") for shape in given]
    for shape in found:
        if len(shape) != 3 or min(shape) < 0:
            raise ValueError(
                f"shapes holds {shape}, which is not (M, N, K). Pass a list of three "
                "sizes each, such as [(128, 128, 512)]."
            )
        if any(size % step for size, step in zip(shape, multiples, strict=True)):
            raise ValueError(
                f"shapes holds {shape}, which multiples={multiples} rules out. Round "
                "it up, or lower the multiples."
            )
    return [(m, n, k) for m, n, k in found]


def _report(name: str, findings: Sequence[Finding]) -> GemmReport:
    first, trial = findings[0], findings[0].smallest
    results = {"wanted": ref.convert(trial.exact, trial.types.dst)}
    if trial.actual is not None:
        results["actual"] = trial.actual
    if trial.breach:
        diagnosis = f"With {_sizes(trial)}: {first.cause}. {first.advice}"
    else:
        i, j = np.argwhere(trial.wrong)[0]
        wanted, actual = (f"{float(x[i, j]):.10g}" for x in results.values())
        diagnosis = (
            f"Likely cause: {first.cause}. {first.advice} With {_sizes(trial)}, "
            f"element [{i}, {j}] should hold {wanted} but holds {actual}."
        )
    if first.footnote:
        diagnosis += f"\n{first.footnote}"
    for other in findings[1:]:
        where = _sizes(other.smallest)
        diagnosis += f"\nAnother fault, with {where}: {other.cause}. {other.advice}"
    cause = " and ".join(finding.cause for finding in findings)
    inputs = _inputs(trial)
    return GemmReport(name, "wrong", diagnosis, inputs, results, cause, trial.shape)


def _sizes(trial: Trial) -> str:
    return "M={}, N={}, K={}".format(*trial.shape)


def _inputs(trial: Trial) -> dict[str, Any]:
    """The matrices, and each argument that differs from the plain call's."""
    setting, types = trial.setting, trial.types
    inputs: dict[str, Any] = {
        "a": trial.a.astype(types.src),
        "b": trial.b.astype(types.wei),
    }
    if setting.old_c.any():
        inputs["c"] = setting.old_c.astype(types.dst)
    passed = handing.arguments(setting, trial.a, trial.b, "guard")
    for name in passed:
        if name in setting.twists:
            is_table = name in setting.tables
            inputs[name] = (
                handing.typed_table(setting, name) if is_table else passed[name]
            )
    return inputs
