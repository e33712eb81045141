"""Judges the scales and zero points that a quantizer has found."""

from collections.abc import Iterator, Sequence

import numpy as np

import tilebook_reference as ref
from tilebook.core import dtypes
from tilebook.testing.calls.outcome import Verdict
from tilebook.testing.gemm_types import is_integer, largest, whole_range
from tilebook.testing.quantizer.sample import Finding, Quantizer, Sample
from tilebook.testing.quantizer.scheme import Matrix, Scheme

_ROUNDING_ERROR = 2**-14  # of a zero point that is worked out in f32: 4 steps at 255


def tables_fault(quantizer: Quantizer, samples: Sequence[Sample]) -> Finding | None:
    scheme = quantizer.scheme
    if not scheme.finds_scales:
        return None
    if any(wrong_scales(scheme, sample).any() for sample in samples):
        judge, verdict = wrong_scales, _explain_scales(scheme, samples)
    elif any(wrong_zero_points(scheme, sample).any() for sample in samples):
        advice = "It should be the lowest stored number minus low / scale, rounded."
        judge, verdict = wrong_zero_points, ("wrong zero point", advice)
    else:
        return None
    sample = next(sample for sample in samples if judge(scheme, sample).any())
    at = np.argwhere(scheme.spread(judge(scheme, sample), sample.x.shape))[0]
    block = quantizer.one_block(
        sample, at, lambda s: not s.breach and judge(scheme, s).any()
    )
    return Finding(*verdict, block)


def wrong_scales(scheme: Scheme, sample: Sample) -> Matrix:
    """Which blocks have a wrong scale. Without a convention, a product with the
    reciprocal of the steps will do as well as a division by them."""
    wrong = sample.tables.scale != scheme.tables_for(sample.x).scale
    if scheme.convention is None and dtypes.name(scheme.scale_dtype) != "e8m0":
        wrong &= sample.tables.scale != _by_reciprocal(scheme, sample.x)
    return np.asarray(wrong)


def wrong_zero_points(scheme: Scheme, sample: Sample) -> Matrix:
    """Without a convention, a zero point at a tie may go either way."""
    scale, zero_point = sample.tables
    wrong = zero_point != scheme.tables_for(sample.x).zero_point
    if scheme.convention is None and not scheme.symmetric:
        low = np.minimum(scheme.ranges(sample.x)[0], 0).astype(np.float64)
        for divisor in (scale, scheme.reach(sample.x) / scheme.steps):
            with np.errstate(all="ignore"):
                ideal = whole_range(scheme.dtype)[0] - low / divisor
            wrong &= ~(abs(zero_point - ideal) <= 0.5 + _ROUNDING_ERROR)
    return np.asarray(wrong)


def is_usable(scale: Matrix) -> Matrix:
    return np.asarray(np.isfinite(scale) & (scale != 0))


def _explain_scales(scheme: Scheme, samples: Sequence[Sample]) -> Verdict:
    """The known fault that gives every scale of every sample, if there is one."""
    with np.errstate(all="ignore"):
        known = [list(_faults(scheme, sample.x)) for sample in samples]
    for faults in zip(*known, strict=True):
        if all(
            # A block to which the fault gives no scale may get any.
            (sample.tables.scale == scale)[is_usable(scale)].all()
            for sample, (_, scale) in zip(samples, faults, strict=True)
        ) and any(is_usable(scale).any() for _, scale in faults):
            verdict: Verdict = faults[0][0]
            return verdict
    if scheme.symmetric and dtypes.name(scheme.scale_dtype) == "e8m0":
        rule = "gives the block's largest magnitude the type's largest exponent"
    else:
        reach = "largest magnitude" if scheme.symmetric else "range, widened to hold 0,"
        rule = f"is the block's {reach} over {scheme.steps:g}, rounded to scale_dtype"
    return "wrong scale", f"The right one {rule}."


def _faults(scheme: Scheme, x: Matrix) -> Iterator[tuple[Verdict, Matrix]]:
    (low, high), reach, steps = scheme.ranges(x), scheme.reach(x), scheme.steps
    if dtypes.name(scheme.scale_dtype) != "e8m0":
        advice = f"It multiplies by 1 / {steps:g}, where tb.quantize divides."
        yield ("last bit of the scale", advice), _by_reciprocal(scheme, x)
    advice = "A value is its stored number times the scale, not over it."
    for inverse in (steps / reach, 1 / (reach / steps)):
        yield ("inverted scale", advice), _narrow(scheme, inverse)
    for name in ("f32", "f16", "bf16"):
        advice = f"Its scales are rounded to {name}. Pass scale_dtype={name!r}."
        scale = ref.convert(reach / steps, dtypes.BY_NAME[name]).astype(np.float32)
        yield (f"{name} scales", advice), scale
    for more in (0.5, 1) if is_integer(scheme.dtype) else ():
        advice = f"It divides by {steps + more:g}, but the type has {steps:g} steps."
        yield ("too many steps", advice), _narrow(scheme, reach / (steps + more))
    if not scheme.symmetric:
        advice = "Widen a block's range to hold 0, or its zero point may not fit."
        yield ("range without zero", advice), _narrow(scheme, (high - low) / steps)
        return
    advice = "It takes the block's highest value, and not its largest magnitude."
    for top in (high, np.maximum(high, 0)):
        yield ("maximum without abs", advice), _narrow(scheme, top / steps)
    advice = (
        "It maps the value of largest magnitude to the type's lowest, as GGUF's Q4_0 "
        "does. That is another scheme, and gives other numbers."
    )
    extreme = np.where(high >= -low, high, low)
    lowest = np.float32(-largest(scheme.dtype) - 1)
    yield ("signed scale", advice), _narrow(scheme, extreme / lowest)


def _by_reciprocal(scheme: Scheme, x: Matrix) -> Matrix:
    return _narrow(scheme, scheme.reach(x) * (1 / scheme.steps))


def _narrow(scheme: Scheme, scale: Matrix) -> Matrix:
    return ref.convert(scale, scheme.scale_dtype).astype(np.float32)
