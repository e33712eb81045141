"""Puts an attempt through each way of running it, until one shows a fault.

1. With bounds checks in its Numba functions, and its arguments between guard pages.
2. If it has Numba functions, again as they were written. That is the code to be timed.
3. If it uses OpenCL, in a simulator.
4. If it failed in compiled code, as plain Python, to find the line.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilebook.testing import _trials
from tilebook.testing._child import PATIENCE
from tilebook.testing._failure import Failure
from tilebook.testing._isolation import Isolated
from tilebook.testing._simulator import simulate
from tilebook.testing._trials import Attempt, Fault, Question, Speeds, Tools
from tilebook.testing.exercises import Sprint

_LARGE = 12  # times the time limit, for the large input
_SEARCH = 2.0  # seconds to look for a line
_UNRACED = "The library could not race it, which is no fault of yours. "
_UNSEEN = (
    "A stray read on the device may go unseen, since the simulator Oclgrind is not "
    "installed or could not run this attempt."
)


@dataclass(frozen=True)
class Findings:
    """A fault in a result or a failure to give one, with the index of the question.
    A right attempt has neither, and may have speeds."""

    fault: Fault | None = None
    failure: Failure | None = None
    index: int = 0
    speeds: Speeds | None = None
    caveat: str | None = None

    @property
    def is_right(self) -> bool:
        return not (self.fault or self.failure)


def examine(
    fn: Attempt, questions: Sequence[Question], sprint: Sprint | None, seconds: float
) -> Findings:
    """Ask the questions in their order. Only the last may be large."""
    with Isolated(fn, boundscheck=True) as child:
        found = _ask(child, questions, seconds)
        tools = Tools() if child.why_not else _tools(child, sprint)
        if not tools.numba:
            found = _timed(child, found, sprint, seconds)
    if tools.numba and found.is_right:
        with Isolated(fn, quiet=True) as child:
            found = _timed(child, _ask(child, questions, seconds), sprint, seconds)
    if child.why_not:
        return replace(found, caveat=_unprotected(child.why_not))
    failure = found.failure
    if failure and child.has_compiled and not failure.from_compiler:
        return replace(found, failure=_located(fn, failure, questions[found.index]))
    if tools.opencl and (failure is None or failure.kind == "crash"):
        return _simulated(fn, found, questions, seconds)
    return found


def _ask(child: Isolated, questions: Sequence[Question], seconds: float) -> Findings:
    small = [question for question in questions if not question.is_large]
    large = questions[len(small) :]
    for first, batch, limit in (
        (0, small, seconds),
        (len(small), large, _LARGE * seconds),
    ):
        outcome = child.run(_trials.first_fault, batch, seconds=limit)
        index = first + (outcome.step or 0)
        if failure := outcome.failure:
            return Findings(failure=failure, index=index)
        if fault := outcome.value:
            if fault.strayed:
                child.discard()
            return Findings(fault, index=index)
    return Findings(index=len(questions) - 1)


def _located(fn: Attempt, failure: Failure, question: Question) -> Failure:
    """The failure with the line at which plain Python fails in the same way."""
    with Isolated(fn, quiet=True) as child:
        if child.why_not:
            return failure
        child.run(_trials.load_simd, seconds=PATIENCE)
        plain = child.run(_trials.as_plain_python, question, seconds=_SEARCH).failure
    if plain is None or plain.line is None:
        return failure
    if plain.error == "IndexError" and (
        failure.error == "IndexError" or failure.is_stray
    ):
        return replace(plain, sentence=f"It goes outside an array. {plain.sentence}")
    if (plain.kind, plain.error) == (failure.kind, failure.error):
        return replace(failure, line=plain.line)
    return failure


def _tools(child: Isolated, sprint: Sprint | None) -> Tools:
    if not child.is_alive:
        return Tools(opencl=bool(sprint and sprint.on_device))
    tools: Tools = child.run(_trials.tools_used).value or Tools()
    return tools


def _timed(
    child: Isolated, found: Findings, sprint: Sprint | None, seconds: float
) -> Findings:
    if not found.is_right or sprint is None:
        return found
    child.hush()
    outcome = child.run(_trials.speeds, sprint, seconds=_LARGE * seconds)
    if outcome.failure and sprint.library:
        alone = child.run(_trials.library_alone, sprint, seconds=_LARGE * seconds)
        if alone.failure:
            found = replace(found, caveat=_UNRACED + alone.failure.sentence)
            return _timed(child, found, replace(sprint, library=None), seconds)
    if outcome.failure:
        return Findings(failure=outcome.failure, index=found.index)
    return replace(found, speeds=outcome.value)


def _simulated(
    fn: Attempt, found: Findings, questions: Sequence[Question], seconds: float
) -> Findings:
    """A stray access explains more than the wrong result or the crash that follows."""
    so_far = [q for q in questions[: found.index + 1] if not q.is_large]
    outcome = simulate(fn, so_far, _LARGE * seconds)
    if outcome is None:
        return replace(found, caveat=_UNSEEN) if found.is_right else found
    return Findings(outcome.value, index=outcome.step) if outcome.value else found


def _unprotected(why_not: str) -> str:
    return (
        f"It ran in your own process, since {why_not}. There a stray access may go "
        "unseen, and a crash or an endless loop is not caught."
    )
