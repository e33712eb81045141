"""Probes a kernel until it fails, and then again while steering round that fault."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tilebook.testing.gemm.blame import blame, narrow_down
from tilebook.testing.gemm.diagnosis import diagnose
from tilebook.testing.gemm.probes import PAST_F32, Family, Shape, probes
from tilebook.testing.gemm.trial import Died, Finding, Kernel, Trial
from tilebook.testing.gemm.twists import Twists, twisted_probes

_MOST_FINDINGS = 3  # that a report has room for
Choices = Mapping[str, tuple[Any, ...]]


def search(
    kernel: Kernel, choices: Choices, extra: Sequence[Shape]
) -> tuple[list[Finding], int]:
    """The faults found, and the number of probes that a right kernel is given.

    One fault blurs the signs of another. So a second cause is named only if it shows by
    itself, at shapes and with twists that the first is known not to affect.
    """
    findings: list[Finding] = []
    plan = list(_plan(kernel, choices, extra))
    count = len(plan)
    while failure := _first_failure(kernel, plan):
        finding = _explain(kernel, failure)
        # One fault may show with several twists, the later ones only vaguely.
        is_new = all(finding.cause != old.cause for old in findings)
        if not findings or (is_new and not finding.is_vague):
            findings.append(finding)
        can_go_on = finding.twists or (finding.multiples and is_new)
        if not can_go_on or finding.is_vague or len(findings) == _MOST_FINDINGS:
            break
        kernel = replace(kernel, multiples=finding.multiples or kernel.multiples)
        choices = {k: x for k, x in choices.items() if k not in finding.twists}
        plan = list(_plan(kernel, choices, extra))
    return findings, count


def _plan(
    kernel: Kernel, choices: Choices, extra: Sequence[Shape]
) -> Iterator[tuple[Family, Shape, Twists]]:
    for family, shape in probes(kernel.types, extra, kernel.multiples):
        if family is not PAST_F32 or not kernel.contract.takes_floats:
            yield family, shape, {}
    yield from twisted_probes(choices, extra, kernel.multiples, kernel.random)


def _first_failure(
    kernel: Kernel, plan: Sequence[tuple[Family, Shape, Twists]]
) -> Trial | None:
    try:
        trials = (replace(kernel, twists=t).probe(f, shape) for f, shape, t in plan)
        return next((trial for trial in trials if trial.fault), None)
    except Died as death:
        return death.trial


def _explain(kernel: Kernel, failure: Trial) -> Finding:
    """A death on the way is the graver fault, and is explained instead. That never
    starts a search in which another could happen."""
    if failure.setting.twists:
        failure = narrow_down(kernel, failure)
    twisted = replace(kernel, twists=failure.setting.twists)
    try:
        return (blame if twisted.twists else diagnose)(twisted, failure)
    except Died as death:
        return _explain(kernel, death.trial)
