"""Marks an attempt at an exercise, on the smallest inputs first."""

import copy
import difflib
import dis
import inspect
import reprlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from tilebook._notebooks import archive
from tilebook.testing._examination import examine
from tilebook.testing._failure import Failure
from tilebook.testing._forbidden import find_matmul
from tilebook.testing._trials import Attempt, Fault, Question, Speeds
from tilebook.testing.difference import is_comparable
from tilebook.testing.exercises import Case, Exercise, hints, registry
from tilebook.testing.report import Report
from tilebook.testing.timing import machine_limits

_A_DAY = 86_400  # seconds


def check(
    fn: Callable[..., Any],
    *,
    show: Literal["hint", "solution"] | None = None,
    strict: bool = False,
    time_limit: float = 10,
    timed: bool = True,
    answer: Callable[..., Any] | None = None,
    cases: Iterable[Case] | None = None,
) -> Report:
    """Mark one of the book's exercises, which is found by the name of `fn`.

    The attempt runs in another process. If it crashes, never ends, or goes outside an
    array, you get a report like any other, and your notebook lives on.

    Args:
        fn: Your attempt.
        show: If you are stuck, ``"hint"`` adds a hint to the report, and
            ``"solution"`` adds the book's solution.
        strict: Raise AssertionError unless the attempt is right.
        time_limit: The seconds that one call may take, besides compiling. The large
            input of an exercise on speed gets twelve times as long.
        timed: If False, an exercise on speed leaves out its large input, so that a
            right attempt passes however slow it is there.
        answer: For an exercise of your own, a right function to compare with. It
            returns an array, a number, a bool, a string or a tuple of ints, and the
            attempt must give exactly the same.
        cases: With `answer`, the inputs: a tuple of arguments for each call.

    Returns:
        A report with ``.ok`` and ``.diagnosis``. It shows the smallest input that
        fails, with the wanted result beside yours; in a notebook, as a picture. In an
        exercise on speed, a right attempt is timed too, and ``.score`` is the share of
        this machine's limit that it reaches. No score is too low to pass.

    >>> def lines_touched(start, count, stride):
    ...     return count
    >>> print(check(lines_touched))
    lines_touched: wrong. The result should be 1 but is 2.
    The smallest input that fails:
      start = 0
      count = 2
      stride = 0
    wanted   actual
    1        2
    Stuck? Run `check(lines_touched, show="hint")`.
    """
    if not callable(fn):
        raise TypeError(
            f"check takes a function, but got {type(fn).__name__}. "
            "Write check(name), without calling the function."
        )
    if isinstance(time_limit, bool) or not isinstance(time_limit, Real):
        raise TypeError(f"time_limit={time_limit!r} is no number. Pass the seconds.")
    if not 0 < time_limit <= _A_DAY:
        raise ValueError(
            f"time_limit={time_limit!r} is out of range. Pass the seconds that one "
            f"call may take: above 0, and at most {_A_DAY}."
        )
    if show not in (None, "hint", "solution"):
        raise ValueError(f'show={show!r} is unknown. Pass "hint" or "solution".')
    name = getattr(fn, "__name__", type(fn).__name__)
    is_books = answer is None and cases is None
    if show and not is_books:
        raise ValueError(
            f"show={show!r} is for the book's exercises, and answer= makes this one "
            "your own. Leave one of them out."
        )
    exercise = _find(name) if is_books else _own(answer, cases)
    if not timed:
        exercise = replace(exercise, sprint=None)
    report = _mark(name, fn, exercise, float(time_limit))
    if is_books and (show or not strict):
        report = _with_help(report, show)
    if strict and not report.ok:
        raise AssertionError(str(report))
    return report


def _with_help(report: Report, show: str | None) -> Report:
    """A failure offers the hint, and only the hint offers the solution, so that nobody
    sees it by accident."""
    name = report.name
    if show == "solution":
        return replace(report, solution=archive.solution(name))
    if show == "hint":
        next_step = f'Still stuck? Run `check({name}, show="solution")`.'
        return replace(report, hint=hints()[name], next_step=next_step)
    if report.ok:
        return report
    return replace(report, next_step=f'Stuck? Run `check({name}, show="hint")`.')


def _own(answer: Callable[..., Any] | None, cases: Iterable[Case] | None) -> Exercise:
    if not callable(answer):
        raise TypeError(f"answer={answer!r} is no function. Pass a right one.")
    if not isinstance(cases, Iterable):
        raise TypeError(f"cases={cases!r} is no list. Pass tuples of arguments.")
    listed, parameters = list(cases), _positional(answer)
    names = tuple(x.name for x in parameters)
    required = sum(x.default is x.empty for x in parameters)
    if not listed:
        raise ValueError("cases is empty, so anything would pass. List some inputs.")
    for index, case in enumerate(listed):
        if not isinstance(case, tuple) or not required <= len(case) <= len(names):
            raise TypeError(
                f"cases[{index}] is {reprlib.repr(case)}, but answer takes {names}. "
                "Pass a tuple with a value for each; a tuple of one is written (x,)."
            )
    # Copied one by one, since an attempt may write to an array that two of them share.
    return Exercise(answer, lambda: map(copy.deepcopy, listed))


def _positional(answer: Callable[..., Any]) -> list[inspect.Parameter]:
    """The parameters that a case can fill. A report shows the inputs by their names."""
    try:
        listed = list(inspect.signature(answer).parameters.values())
    except ValueError:  # some functions that are written in C
        listed = None
    if listed is None or any(x.kind is x.VAR_POSITIONAL for x in listed):
        raise TypeError(
            f"answer={answer!r} does not name its arguments. Wrap it in a function "
            "that does, such as lambda x, y: max(x, y)."
        )
    return [x for x in listed if x.kind not in (x.KEYWORD_ONLY, x.VAR_KEYWORD)]


def _find(name: str) -> Exercise:
    exercises = registry()
    if name in exercises:
        return exercises[name]
    near = difflib.get_close_matches(name, exercises)
    known = "The nearest are" if near else "The exercises are"
    raise ValueError(
        f"No exercise is called {name!r}; check goes by the function's name. "
        f"{known}: {', '.join(near or sorted(exercises))}."
    )


def _mark(name: str, fn: Attempt, exercise: Exercise, seconds: float) -> Report:
    if _is_stub(fn):
        return _not_attempted(name)
    if exercise.forbids_matmul and (use := find_matmul(fn)):
        sentence = f"It uses {use.what}, and this exercise asks you to do without."
        return Report(name, "wrong", sentence, line=str(use.line))
    questions = [_question(exercise, c) for c in sorted(exercise.cases(), key=_size)]
    if sprint := exercise.sprint:
        questions.append(replace(_question(exercise, sprint.case()), is_large=True))
    found = examine(fn, questions, sprint, seconds)
    failure = found.failure
    if failure and failure.error == "NotImplementedError" and not failure.from_compiler:
        return _not_attempted(name)
    if fault := (_explained(failure) if failure else found.fault):
        question = questions[found.index]
        results = {"wanted": question.wanted} | fault.results
        line = str(fault.line) if fault.line else None
        evidence = fault.sentence, question.inputs, results
        return Report(name, "wrong", *evidence, line=line, caveat=found.caveat)
    diagnosis = f"All {len(questions)} inputs gave the right result."
    if found.speeds is None:
        return Report(name, "correct", diagnosis, caveat=found.caveat)
    score, words = _score(found.speeds)
    diagnosis = f"{diagnosis} {words}"
    return Report(name, "correct", diagnosis, score=score, caveat=found.caveat)


def _not_attempted(name: str) -> Report:
    return Report(name, "not attempted", "Fill it in, then run this again.")


def _explained(failure: Failure) -> Fault:
    sentence = failure.sentence
    if failure.is_stray:
        sentence = f"It reads or writes outside an array. {sentence}"
    elif failure.kind == "hang":
        sentence += " Is a loop endless? If it is only slow, pass a longer time_limit."
    return Fault(sentence, {}, failure.line)


def _question(exercise: Exercise, case: Case) -> Question:
    parameters = inspect.signature(exercise.answer).parameters
    wanted = exercise.answer(*copy.deepcopy(case))  # it may write to its arguments
    if not is_comparable(wanted):
        raise TypeError(
            f"answer returned {reprlib.repr(wanted)}, which check cannot compare. "
            "Return an array, a number, a bool, a string or a tuple of ints."
        )
    return Question(dict(zip(parameters, case, strict=False)), wanted)


def _score(speeds: Speeds) -> tuple[float, str]:
    """The share of this machine's limit that an attempt reaches, and that in words."""
    timing = speeds.attempt
    if speeds.device_copy:
        score = timing.gb_per_s / speeds.device_copy
        limit = f"the device's own copy, {speeds.device_copy:.3g} GB/s"
    elif timing.flops:
        peak = machine_limits().gflops
        score, limit = timing.gflops / peak, f"one core's f32 peak, {peak:.3g} GFLOP/s"
    else:
        copying = machine_limits().copy_gb_per_s(timing.bytes or 0)
        score = timing.gb_per_s / copying
        limit = f"one core's plain copy, {copying:.3g} GB/s"
    words = f"The largest took {timing}: {_percent(score)} of {limit}."
    if library := speeds.library:
        share = _percent(library.seconds / timing.seconds)
        words += f" That is {share} of the speed of the library, which took {library}."
    return score, words


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%"


def _is_stub(fn: Callable[..., Any]) -> bool:
    """Whether the body is empty. One that only forgets to return is an attempt."""
    fn = inspect.unwrap(fn)
    if not inspect.isfunction(fn):
        return False
    return all(
        step.opname in ("RESUME", "NOP", "RETURN_VALUE")
        or (step.opname.endswith("_CONST") and step.argval in (None, ...))
        for step in dis.get_instructions(fn)
    )


def _size(case: Case) -> tuple[int, float]:
    """How much there is to read in a case: how many numbers, then how large."""
    count, total = 0, 0.0
    for item in case:
        if isinstance(item, tuple | list):
            more, larger = _size(tuple(item))
        elif isinstance(item, int | float):
            more, larger = 1, abs(item)
        else:
            more, larger = int(np.size(item)), 0
        count, total = count + more, total + larger
    return count, total
