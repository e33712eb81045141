"""From a failure to its likely cause, by further experiments on the kernel."""

from collections.abc import Iterator
from itertools import chain

from tilebook.core import dtypes
from tilebook.testing.gemm import probes
from tilebook.testing.gemm.contract import Contract
from tilebook.testing.gemm.models import (
    SATURATION_16,
    TRANSPOSES,
    UNREPEATABLE,
    Model,
    models,
)
from tilebook.testing.gemm.probes import LARGE, LONG, MEDIUM, SMALL, SQUARE, round_up
from tilebook.testing.gemm.round_sizes import advice_on_multiples
from tilebook.testing.gemm.shrink import shrink
from tilebook.testing.gemm.tails import explain_tails, whereabouts
from tilebook.testing.gemm.trial import WRONG_VALUES, Finding, Kernel, Trial
from tilebook.testing.gemm_types import F32_LIMIT, is_integer, whole_range

# For a kernel that does nothing at `LARGE`, because one of its tiles is larger still.
_LARGER = ((67, 71, 1031), (263, 71, 263), (67, 269, 263))


def diagnose(kernel: Kernel, failure: Trial) -> Finding:
    """Try the explanations that are hardest to fit by chance first."""
    if failure.breach:
        return _breach(kernel, failure)
    if not failure.shape[2]:
        advice = "A sum of no products is 0, and must still be stored."
        return Finding("empty sum", advice, shrink(kernel, failure))
    return (
        _loop(kernel, failure)
        or _known_fault(kernel, failure, models(kernel.types))
        or _unrepeatable(kernel, failure)
        or _accumulator(kernel, failure)
        or Finding(
            "unknown",
            f"It fails on {failure.family.name}, and no known fault fits."
            + whereabouts(failure),
            shrink(kernel, failure),
            footnote=advice_on_multiples(kernel, failure),
            is_vague=True,
        )
    )


def _breach(kernel: Kernel, failure: Trial) -> Finding:
    if failure.fault in ("exception", "wrong shape"):
        # With its axes swapped, a kernel may get to the end only if they are all equal.
        square = kernel.probe(SMALL, SQUARE)
        if square.fault and (found := _known_fault(kernel, square, list(TRANSPOSES))):
            return found
    smallest = shrink(kernel, failure)
    assert smallest.breach
    footnote = advice_on_multiples(kernel, failure)
    return Finding(*smallest.breach, smallest, footnote=footnote)


def _known_fault(kernel: Kernel, failure: Trial, known: list[Model]) -> Finding | None:
    suspects = [model for model in known if model.explains(failure)]
    # Results that are few, or that saturate, may fit a model by chance.
    milder = SMALL, *probes.BYTES, probes.cancelling(2**15 - 1, top=63)
    for family in (*milder, *[failure.family] * 3):
        if suspects:
            trial = kernel.probe(family, failure.shape)
            suspects = [model for model in suspects if not model.refuted_by(trial)]
    suspects = [model for model in suspects if model.fits(failure)] or suspects
    # Two faults may agree on one input. Look for another that parts them.
    for family, shape in probes.probes(kernel.types, (), kernel.multiples):
        if len({model.cause for model in suspects}) < 2:
            break
        if family is not SMALL:
            trial = kernel.probe(family, shape)
            suspects = [model for model in suspects if model.fits(trial)] or suspects
    if not suspects:
        return None
    model = suspects[0]
    return Finding(model.cause, model.advice, shrink(kernel, failure, model.explains))


def _loop(kernel: Kernel, failure: Trial) -> Finding | None:
    if failure.family is not SMALL:
        return None
    # Memory that was never written may still hold the answer from an earlier check, and
    # two faults may leave nothing but zeros at one shape and not at another.
    shapes = [failure.shape, MEDIUM]
    if failure.shape == round_up(LARGE, kernel.multiples) and not failure.values.any():
        shapes += _LARGER
    trials = chain([failure], (kernel.probe(SMALL, shape) for shape in shapes))
    return next(filter(None, (explain_tails(kernel, trial) for trial in trials)), None)


def _unrepeatable(kernel: Kernel, failure: Trial) -> Finding | None:
    again = kernel.run(failure.family, failure.a, failure.b)
    if not again.breach and again.values.tobytes() == failure.values.tobytes():
        return None
    return Finding(*UNREPEATABLE, shrink(kernel, failure))


def _accumulator(kernel: Kernel, failure: Trial) -> Finding | None:
    """Raise the sums until they go wrong. Where that happens gives away the type that
    holds them, in whatever order they are added."""
    if failure.family is SMALL:
        return None
    floor = min(map(abs, whole_range(kernel.types.dst)))
    for limit, cause, advice in _rungs(kernel.contract):
        top = 63 if limit < 2**15 else 255  # even s8 shifted to u8 cannot saturate
        families = [probes.cancelling(limit, top)]
        if limit <= whole_range(kernel.types.dst)[1]:
            families.insert(0, probes.rising(limit, top))
        shapes = dict.fromkeys((MEDIUM, LONG, LARGE, failure.shape))
        trials = (kernel.probe(f, shape) for f in families for shape in shapes)
        if trial := next((t for t in trials if t.fault == WRONG_VALUES), None):
            smallest = shrink(kernel, trial)
            # If it also fails on sums that the type holds, the type is not to blame.
            reach = (abs(smallest.a) @ abs(smallest.b))[smallest.wrong].min()
            return Finding(cause, advice, smallest) if reach > floor else None
        # The shift of s8 to u8 lets a pair saturate well below 2**15.
        floor = min(limit, 2048) if limit < 2**15 else limit
    return None


def _rungs(contract: Contract) -> Iterator[tuple[int, str, str]]:
    """Limits on sums, each with what to blame if it is the first to fail."""
    types = contract.types
    integers = is_integer(types.src) and is_integer(types.wei)
    cure = f"Keep them in {'s32' if integers else 'f32'} until the last product is in."

    def rung(limit: int, name: str) -> tuple[int, str, str]:
        return limit, f"{name} accumulator", f"Sums pass through {name}. {cure}"

    narrow = whole_range(types.dst)[1] < 256
    yield rung(256, dtypes.name(types.dst) if narrow else "8-bit")
    yield rung(2048, "bf16")
    yield rung(2**15 - 1, "f16")
    if integers:
        yield F32_LIMIT, *SATURATION_16
    else:
        yield F32_LIMIT, "narrow accumulator", f"Sums lose digits on the way. {cure}"
    if probes.sums_past_f32(types) and not contract.takes_floats:
        yield rung(2**31 - 1, "f32")
