"""From a failure of a call with twists to the twist that is to blame, and why."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tilebook.testing.calls.deaths import at_fence
from tilebook.testing.calls.outcome import Verdict
from tilebook.testing.gemm import handing
from tilebook.testing.gemm.contract import SCALES
from tilebook.testing.gemm.models import UNREPEATABLE, stores
from tilebook.testing.gemm.probes import Matrix
from tilebook.testing.gemm.shrink import shrink
from tilebook.testing.gemm.trial import WRONG_VALUES, Finding, Kernel, Trial
from tilebook.testing.gemm.twists import FENCE, OLD_C
from tilebook.testing.habits import wrap

_BLOCKS_OF_K = (16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 1024)


def narrow_down(kernel: Kernel, failure: Trial) -> Trial:
    """The same data, failing with as few twists as will do; perhaps with none."""
    twists = failure.setting.twists
    alone = [{name: value} for name, value in twists.items()] if len(twists) > 1 else []
    for few in ({}, *alone):
        if (trial := replace(kernel, twists=few).repeat(failure)).fault:
            return trial
    if len(twists) > 1:
        # The fences go together, since each try that still fails may cost a process.
        fences = [name for name in twists if name.startswith(FENCE)]
        for names in (fences, *([name] for name in twists)):
            fewer = {k: x for k, x in failure.setting.twists.items() if k not in names}
            if len(fewer) < len(failure.setting.twists):
                trial = replace(kernel, twists=fewer).repeat(failure)
                failure = trial if trial.fault else failure
    return failure


def blame(kernel: Kernel, failure: Trial) -> Finding:
    """`failure` needs all of `kernel.twists`: the plain call on its data is right."""
    names = tuple(kernel.twists)
    # An experiment that passes proves nothing about a kernel that fails by chance.
    repeats = 1 if failure.breach and failure.breach.is_fatal else 3
    if not all(kernel.repeat(failure).fault for _ in range(repeats)):
        return Finding(*UNREPEATABLE, failure)
    verdict = _by_experiment(kernel, failure)
    if not verdict and failure.fault == WRONG_VALUES:
        verdict = _by_imitation(kernel, failure)
    smallest = shrink(kernel, failure)
    if verdict:
        return Finding(*verdict, smallest, twists=names)
    when = " and ".join(_in_words(name, smallest) for name in names)
    evidence = f"It fails when {when}, and is right on the same data otherwise."
    if smallest.breach:
        cause, sentence = smallest.breach
        return Finding(cause, f"{evidence} {sentence}", smallest, twists=names)
    cause = "wrong with " + " and ".join(name.removeprefix(FENCE) for name in names)
    return Finding(cause, evidence, smallest, twists=names, is_vague=True)


def _by_experiment(kernel: Kernel, failure: Trial) -> Verdict | None:
    """Faults in the use of memory, which other arrangements of it tell apart."""
    if len(kernel.twists) > 1 or failure.fault == "hang":
        return None
    ((name, value),) = kernel.twists.items()

    def passes(other: Kernel) -> bool:
        return not other.repeat(failure).fault

    if name.startswith(FENCE):
        buffer = name.removeprefix(FENCE)
        if failure.fault == "crash":
            unguarded = replace(kernel, watch="poison").repeat(failure)
            return at_fence(buffer, value, unguarded.breach)
        if failure.fault == WRONG_VALUES and passes(replace(kernel, watch="lenient")):
            return "stray read", f"Its results depend on what lies outside {buffer}."
    if name.startswith(("ld", "trans_")):
        # Say that the twist is there, and leave it out.
        said = handing.arguments(failure.setting, failure.a, failure.b, "guard")[name]
        if passes(replace(kernel, twists={}, told={name: said})):
            habit = (
                "is not transposed" if "trans" in name else "has no gaps between rows"
            )
            return f"ignored {name}", f"It assumes that {name[-1]} {habit}."
    if name in ("lda", "ldb") and passes(replace(kernel, watch="lenient")):
        advice = f"Its results depend on what lies between the rows of {name[-1]}."
        return "stray read", advice
    if (name, value) == (OLD_C, "NaN") and passes(
        replace(kernel, twists={OLD_C: "numbers"})
    ):
        return "c read when beta is 0", (
            "It multiplies the old c by 0, and 0 times NaN is NaN. New memory may hold "
            "anything, so store the result without reading c."
        )
    return None


def _by_imitation(kernel: Kernel, failure: Trial) -> Verdict | None:
    """The first known fault that gives the wrong results, here and on new data."""
    trials = [failure, *(kernel.probe(failure.family, failure.shape) for _ in range(4))]
    if any(trial.breach for trial in trials):
        return None
    for imitations in zip(*map(_imitations, trials), strict=True):
        if all(
            # The fault may be in only some tiles, but it must show where it should.
            not (trial.differs_from(sums) & (trial.wrong | (not trial.fault))).any()
            for trial, (_, sums) in zip(trials, imitations, strict=True)
        ):
            verdict: Verdict = imitations[0][0]
            return verdict
    return None


def _imitations(trial: Trial) -> Iterator[tuple[Verdict, Matrix]]:
    """Known faults, each with the results that it would give."""
    setting, twists = trial.setting, trial.setting.twists

    def result(**changes: Any) -> Matrix:
        return replace(setting, **changes).result(trial.a, trial.b)

    for cause, advice, store in stores(trial.types.dst):
        yield (cause, advice), store(trial.exact)
    if len(twists) > 1:  # each is right by itself, so none is simply ignored or misread
        if twists.keys() == {"alpha", "beta"}:
            verdict = "alpha applied to c", "It multiplies beta * c by alpha too."
            yield verdict, result(beta=setting.alpha * setting.beta)
    elif OLD_C in twists and setting.contract.accumulates:
        advice = "It stores the product in c, but accumulates=True says that it adds."
        yield ("overwritten c", advice), result(beta=0.0)
    elif OLD_C in twists:
        advice = (
            "It adds to what c held before. Start each sum from 0, or pass "
            "accumulates=True if that is meant."
        )
        yield ("c never zeroed", advice), result(beta=1.0)
    elif "alpha" in twists:
        yield ("ignored alpha", "It takes alpha as 1."), result(alpha=1.0)
    elif "beta" in twists:
        for beta in (0.0, 1.0):
            yield ("ignored beta", f"It takes beta as {beta:g}."), result(beta=beta)
        advice = "Multiply c by beta for the first block of K, and by 1 after that."
        for block in _BLOCKS_OF_K:
            yield ("beta applied to each block", advice), _beta_by_block(trial, block)
    elif (name := next(iter(twists))) in setting.tables:
        for verdict, table in _misread_tables(name, setting.tables[name]):
            yield verdict, result(tables={**setting.tables, name: table})


def _beta_by_block(trial: Trial, block: int) -> Matrix:
    c, k = trial.setting.old_c, trial.shape[2]
    for start in range(0, k, block):
        inside = np.arange(k) // block == start // block
        c = trial.setting.beta * c + trial.setting.product(trial.a * inside, trial.b)
    return c


def _misread_tables(name: str, table: Matrix) -> Iterator[tuple[Verdict, Matrix]]:
    plain = int(name in SCALES)
    yield (
        (f"ignored {name}", f"It takes {name} as {plain}."),
        np.full_like(table, plain),
    )
    if name in SCALES:
        advice = "A value is its stored number times the scale."
        yield (f"inverted {name}", advice), 1 / table
    else:
        advice = "A value is its stored number minus the zero point, times the scale."
        yield (f"wrong sign of {name}", advice), -table
        for signed, other in ((True, "s8"), (False, "u8")):
            advice = f"It takes the top bit of {name} the way {other} does."
            yield (f"{name} read as {other}", advice), wrap(table, 8, signed)
    for axis, lines in enumerate(("rows", "columns")):
        advice = f"All the {lines} of {name[0]} get the {name} of the first."
        first = np.broadcast_to(table.take([0], axis), table.shape)
        yield (f"{name} not advanced", advice), first
    advice = f"It reads the table column by column. If that is meant, name it {name}.T."
    yield (f"transposed {name}", advice), table.reshape(table.shape[::-1]).T


def _in_words(name: str, trial: Trial) -> str:
    value = trial.setting.twists[name]
    if name == OLD_C:
        return f"c holds {value} beforehand"
    if name.startswith(FENCE):
        return f"the {value} of {name.removeprefix(FENCE)} touches forbidden memory"
    if name.startswith("ld"):
        return f"{name} is longer than a row"
    if value == "drawn":
        return f"{name} is not {int(name in SCALES)}"
    return f"{name} is {value:g}"
