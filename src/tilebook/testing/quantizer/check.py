"""Tests anyone's quantizer, with no tolerance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilebook.core import dtypes
from tilebook.core.arguments import flag
from tilebook.core.quant_checks import checked_convention, checked_search
from tilebook.testing.calls import options
from tilebook.testing.calls.brief import BriefReport
from tilebook.testing.calls.caller import Caller, check_c_function
from tilebook.testing.difference import mismatches
from tilebook.testing.gemm_types import natural
from tilebook.testing.quantizer.recipes import conventions_of
from tilebook.testing.quantizer.sample import Finding, Quantizer, collect
from tilebook.testing.quantizer.scales import wrong_scales, wrong_zero_points
from tilebook.testing.quantizer.scheme import NAMES, OUTPUTS, Matrix, Scheme
from tilebook.testing.quantizer.search import search


@dataclass(frozen=True, repr=False, eq=False)
class QuantizeReport(BriefReport):
    """What `check_quantize` found. It is true if the quantizer passed.

    Attributes:
        ok: Whether every result was right.
        diagnosis: Each cause and what to do about it. If it passed, how it applies its
            scales, and which convention of :func:`tilebook.quantize` that is.
        cause: The causes in a few words, joined by "and"; None if it passed.
        inputs: The matrix "x" that shows the first cause, with its "scale" and
            "zero_point" unless those are what is wrong.
        results: The "wanted" and the "actual" stored numbers, scales or zero points.
        caveat: If it passed, what could not be checked, or else None.
    """

    cause: str | None = None


def check_quantize(
    fn: Callable[..., Any],
    arguments: str = "x",
    *,
    dtype: Any = "s8",
    block: Sequence[int | None] = (None, None),
    symmetric: bool | None = None,
    scale_dtype: Any = "f32",
    convention: str | None = None,
    multiples: tuple[int, int] = (1, 1),
    isolate: bool | None = None,
    timeout: float = 10,
    seed: int = 0,
    strict: bool = False,
) -> QuantizeReport:
    """Test a quantizer exactly, and name each way in which it goes wrong.

    A right quantizer finds the scales that :func:`tilebook.quantize` finds, rounds to
    nearest with ties to even, and saturates.

    Args:
        fn: The quantizer: any Python callable, or a function of a ``ctypes`` library.
        arguments: The names of its arguments, in order. By default it takes `x`, a
            row-major f32 matrix, and returns a quantized Tensor or the tuple
            ``(stored, scale)``, with the zero points last if it has any.
        dtype: The type that it stores: ``s8 u8 s4 u4 f8_e4m3 f8_e5m2 f4_e2m1``.
        block: The rows and columns that share a scale. None is a whole axis.
        symmetric: Whether the zero point is 0. By default it is, unless the type is
            unsigned or `arguments` names a zero point.
        scale_dtype: The type of its scales: f32, f16, bf16 or e8m0.
        convention: "onednn" or "onnx", to ask for the very bits that
            :func:`tilebook.quantize` gives with it. By default it may divide by the
            scale or multiply by its reciprocal, and the report says which it does.
        multiples: The rows and columns of `x` are always multiples of these.
        isolate: Run it in a child process, between guard pages. By default it does if
            it takes `out`.
        timeout: The seconds after which one call in that process counts as a hang.
        seed: Chooses the data.
        strict: Raise AssertionError unless the quantizer passes.

    Returns:
        A report. An exception from `fn` is reported too, not raised.

    >>> def quantizer(x):
    ...     scale = abs(x).max() / 127 or np.float32(1)
    ...     return np.rint(x / scale).astype(np.int8), scale
    >>> check_quantize(quantizer).ok
    True
    >>> check_quantize(quantizer, convention="onednn").cause
    'divide or reciprocal'
    """
    options.function(fn, "lambda x: quantizer(x)")
    names = tuple(options.names(arguments, NAMES))
    if symmetric is None and {"zero_point", "out_zero_point"} & set(names):
        symmetric = False
    stored, symmetric, scale_type = checked_search(dtype, symmetric, scale_dtype)
    scheme = Scheme(
        names,
        stored,
        options.block(block, "block"),
        symmetric,
        scale_type,
        None if convention is None else checked_convention(convention),
        options.multiples(multiples, ("rows", "columns")),
    )
    _check_names(scheme, arguments)
    check_c_function(fn, names, scheme.takes_out, "out")
    random = np.random.default_rng(natural(seed, "seed"))
    isolate = scheme.takes_out if isolate is None else flag(isolate, "isolate")
    gather = None if scheme.takes_out else collect
    with Caller(fn, gather, isolate, options.timeout(timeout)) as caller:
        findings, fitting = search(Quantizer(caller, scheme), random)
    name = f"{getattr(fn, '__name__', type(fn).__name__)} ({dtypes.name(stored)})"
    if not findings:
        diagnosis = f"Every stored number was right. It {fitting[0].in_words(scheme)}. "
        diagnosis += conventions_of(fitting)
        return QuantizeReport(name, "correct", diagnosis, caveat=caller.caveat)
    report = _report(name, scheme, findings)
    if strict:
        raise AssertionError(str(report))
    return report


def _check_names(scheme: Scheme, arguments: str) -> None:
    tables = ["scale"] if scheme.symmetric else ["scale", "zero_point"]
    needed = ["x"] if scheme.finds_scales else ["x", *tables]
    if set(scheme.arguments) & set(OUTPUTS):
        needed += OUTPUTS[: 1 + len(tables)] if scheme.finds_scales else ["out"]
    if set(needed) != set(scheme.arguments) - {"rows", "columns"}:
        raise ValueError(
            f"arguments={arguments!r} does not fit symmetric={scheme.symmetric}. "
            f"Besides rows and columns, name just these: {' '.join(needed)}."
        )


def _report(name: str, scheme: Scheme, findings: Sequence[Finding]) -> QuantizeReport:
    first = findings[0]
    sample, inputs = first.sample, {"x": first.sample.x}
    if sample.breach:
        results: dict[str, Matrix] = {}
        diagnosis = f"With x of shape {sample.x.shape}: {first.cause}. {first.advice}"
    else:
        results, example = _example(scheme, first)
        diagnosis = f"Likely cause: {first.cause}. {first.advice} {example}"
    if first.wanted is not None:
        inputs["scale"] = sample.tables.scale
        if not scheme.symmetric:
            inputs["zero_point"] = sample.tables.zero_point
    for other in findings[1:]:
        diagnosis += f"\nAnother fault: {other.cause}. {other.advice}"
    cause = " and ".join(finding.cause for finding in findings)
    return QuantizeReport(name, "wrong", diagnosis, inputs, results, cause)


def _example(scheme: Scheme, finding: Finding) -> tuple[dict[str, Matrix], str]:
    """The wanted and the actual numbers, and a sentence on the first that differ."""
    sample, wanted, actual = finding.sample, finding.wanted, finding.sample.stored
    if wanted is not None and actual is not None:
        i, j = np.argwhere(mismatches(wanted, actual))[0]
        scale = scheme.spread(sample.tables.scale, sample.x.shape)[i, j]
        return {"wanted": wanted, "actual": actual}, (
            f"With the scale {scale!s}, x[{i}, {j}] = {sample.x[i, j]!s} should be "
            f"stored as {wanted[i, j]:g} but is {actual[i, j]:g}."
        )
    right = scheme.tables_for(sample.x)
    noun, wanted, actual = "scale", right.scale, sample.tables.scale
    if not (wrong := wrong_scales(scheme, sample)).any():
        noun, wanted, actual = "zero point", right.zero_point, sample.tables.zero_point
        wrong = wrong_zero_points(scheme, sample)
    i, j = np.argwhere(wrong)[0]
    return {"wanted": wanted, "actual": actual}, (
        f"The {noun} of block [{i}, {j}] should be {wanted[i, j]!s} but is "
        f"{actual[i, j]!s}."
    )
