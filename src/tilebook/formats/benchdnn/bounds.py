"""Which results are right, in the three kinds of case that have more than one.

An approximate eltwise post-op has a stated bound, and so has a reduction in f32. A
float product with a scale that is no power of two rounds its sums. Each time an
interval of values goes through the rest of the chain and is stored, so that the
tolerance is derived, and never chosen.
"""

from math import frexp
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilebook as tb
import tilebook_reference as ref
from tilebook.core.eltwise import ALGORITHMS
from tilebook.formats.benchdnn.data import Data, Filled, arguments, filled, planned
from tilebook.formats.benchdnn.job import REDUCING, Job, Operand, Step
from tilebook.testing import bounds as derived

_ROUNDING = 2.0**-24


def is_exact(job: Job) -> bool:
    names = (step.name for step in job.steps)
    approximate = any(name in ALGORITHMS and ALGORITHMS[name].bound for name in names)
    return not (approximate or _sums_round(job) or _reduction_rounds(job))


def _reduction_rounds(job: Job) -> bool:
    exact = job.op in ("max", "min") or (job.op == "sum" and job.srcs[0].is_integer)
    return job.primitive in REDUCING and not exact


def _sums_round(job: Job) -> bool:
    if job.depth is None or all(x.is_integer for x in job.srcs):
        return False
    scales = (x.scale.value for x in job.srcs if x.scale and x.scale.value)
    return any(frexp(scale)[0] != 0.5 for scale in scales)


def within(data: Data, actual: NDArray[Any]) -> NDArray[np.bool_]:
    """Which of these stored numbers a right kernel could have given."""
    with np.errstate(all="ignore"):
        low, high = _ends(
            data._replace(job=data.job._replace(in_place=False), post_ops=[])
        )
        for step, rhs in data.post_ops:
            low, high = _through(step, rhs, data.dst, low, high)
        ends = [_stored(data.dst, end) for end in (low, high)]
        actual = actual.astype(np.float64)
        inside = (np.fmin(*ends) <= actual) & (actual <= np.fmax(*ends))
        return np.asarray(inside | np.isnan(actual) & np.isnan(ends).any(axis=0))


def _ends(bare: Data) -> tuple[NDArray[Any], NDArray[Any]]:
    """The lowest and the highest right result of a job without post-ops."""
    if _reduction_rounds(bare.job):
        srcs, options = arguments(bare, bare.dst.tensor)
        allowed: derived.Allowed = getattr(derived, bare.job.primitive)(
            *srcs, **options
        )
        return allowed.ends()
    result = _in_f32(bare)
    if not _sums_round(bare.job):
        return result, result
    # A sum of n terms is within n roundings of the sum of their magnitudes.
    radius = ((bare.job.depth or 0) + 4) * _ROUNDING * _in_f32(_magnitudes(bare))
    return result - radius, result + radius


def _in_f32(data: Data) -> NDArray[np.float32]:
    dst = filled(Operand(tb.Layout(data.job.dst.shape), "f32"), None)
    return np.asarray(planned(data, dst, "reference").run())


def _values(x: Filled) -> NDArray[np.float32]:
    return np.asarray(tb.reorder(x.tensor, dtype="f32", backend="reference"))


def _magnitudes(data: Data) -> Data:
    def absolute(x: Filled) -> Filled:
        return filled(Operand(tb.Layout(x.operand.shape), "f32"), np.abs(_values(x)))

    options = ((k, abs(x) if isinstance(x, float) else x) for k, x in data.job.options)
    return data._replace(
        job=data.job._replace(options=tuple(options)),
        srcs=list(map(absolute, data.srcs)),
        bias=data.bias and absolute(data.bias),
        partial=data.partial and absolute(data.partial),
    )


def _through(
    step: Step, rhs: Filled | None, dst: Filled, low: Any, high: Any
) -> tuple[Any, Any]:
    """Over so short an interval, a step turns only at 0 or at its other operand."""
    other: Any = _values(rhs) if rhs else np.float32(0)
    probes = np.stack([low, high, np.clip(0, low, high), np.clip(other, low, high)])
    if rhs:
        results = ref.binary(step.name, probes, other)
    elif step.name == "sum":
        results = ref.sum_post_op(probes, np.asarray(dst.tensor), step.alpha, step.beta)
    else:
        results = ref.eltwise(step.name, probes, step.alpha, step.beta)
    ends = np.fmin.reduce(results), np.fmax.reduce(results)
    if step.name not in ALGORITHMS or not (bound := ALGORITHMS[step.name].bound):
        return ends
    # The bound is on the distance from the truth, which the reference has rounded.
    errors = [bound.allowed(x, step.alpha) + _ROUNDING * np.abs(x) for x in ends]
    below, above = (np.where(np.isfinite(x), x, 0) for x in errors)
    return (ends[0] - below).astype(np.float32), (ends[1] + above).astype(np.float32)


def _stored(dst: Filled, values: NDArray[np.float32]) -> NDArray[np.float64]:
    out = tb.reorder(values, out=dst.copy().tensor, backend="reference")
    return np.asarray(out).astype(np.float64)
