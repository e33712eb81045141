"""What the checker does with an attempt. These tasks run in the child process."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from time import perf_counter
from typing import Any

import cloudpickle
import numpy as np

from tilebook.core.threads import get_num_threads, set_num_threads
from tilebook.testing import _child
from tilebook.testing._failure import Line
from tilebook.testing._guards import Guarded, Side
from tilebook.testing.difference import difference
from tilebook.testing.exercises import Sprint
from tilebook.testing.timing import Timing, race

Attempt = Callable[..., Any]
_SLOW = 0.3  # seconds: one call this long is timing enough


@dataclass(frozen=True)
class Question:
    """The arguments by name, and the result that they should give."""

    inputs: dict[str, Any]
    wanted: Any
    is_large: bool = False


@dataclass(frozen=True)
class Fault:
    """What is wrong with a call that returned. `results` may hold the "actual" one."""

    sentence: str
    results: dict[str, Any]
    line: Line | None = None
    strayed: bool = False


def first_fault(fn: Attempt, questions: Sequence[Question]) -> Fault | None:
    """Stop at the first wrong answer. Each step is the index of a question."""
    for index, question in enumerate(questions):
        for turn, fence in enumerate(_fences(question)):
            _child.step(index)
            with ExitStack() as stack:
                if turn:  # it has printed the same before
                    stack.enter_context(redirect_stdout(io.StringIO()))
                if fence is None and not question.is_large:
                    _rehearse(fn, question)
                if fault := _ask(fn, question, fence):
                    return fault
    return None


def _fences(question: Question) -> tuple[Side | None, ...]:
    if not _child.is_child():
        return (None,)
    has_arrays = any(isinstance(x, np.ndarray) for x in question.inputs.values())
    return ("after", "before") if has_arrays and not question.is_large else ("after",)


def _ask(fn: Attempt, question: Question, fence: Side | None) -> Fault | None:
    guards = {
        name: Guarded(value, fence)
        for name, value in question.inputs.items()
        if isinstance(value, np.ndarray)
    }
    arguments = question.inputs | {name: x.array for name, x in guards.items()}
    actual = fn(*arguments.values())
    strays = {name: guard.strayed for name, guard in guards.items()}
    if hasattr(actual, "buffers") and "pyopencl" in sys.modules:
        from tilebook.testing import _device

        strays |= _device.guard_buffers(actual)
    if hasattr(actual, "__array__") and not isinstance(actual, np.generic):
        actual = np.array(np.asarray(actual))  # a launch runs now, and only once
    for name, strayed in strays.items():
        if side := strayed():
            where = "past the end" if side == "after" else "before the start"
            return Fault(f"It writes {where} of {name}.", {}, strayed=True)
    if sentence := difference(question.wanted, actual):
        return Fault(sentence, {"actual": _portable(actual)})
    return None


def _portable(value: Any) -> Any:
    try:
        cloudpickle.dumps(value)
    except Exception:  # such as a generator
        return repr(value)
    return value


def load_simd(fn: Attempt) -> None:
    """Import what `as_plain_python` needs, so that its short time is all its own."""
    import_module("tilebook.simd._python")


def as_plain_python(fn: Attempt, question: Question) -> None:
    """Make the call with nothing compiled, so that a failure has a line."""
    from tilebook.simd._python import as_python  # loads Numba

    _ask(as_python(fn), question, "after" if _child.is_child() else None)


def _rehearse(fn: Attempt, question: Question) -> None:
    """With no child to crash, find a stray index before compiled code follows it."""
    if "numba" not in sys.modules:
        return
    try:
        with redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
            as_plain_python(fn, question)
    except IndexError:
        raise
    except Exception:  # not all that Numba compiles is valid Python
        pass


@dataclass(frozen=True)
class Tools:
    """What an attempt has turned out to use."""

    numba: bool = False
    opencl: bool = False


def tools_used(fn: Attempt) -> Tools:
    """For a child that compiles with bounds checks, which starts with neither."""
    compiling = sys.modules.get("tilebook.testing._compiling")
    return Tools(bool(compiling and compiling.checked), "pyopencl" in sys.modules)


@dataclass(frozen=True)
class Speeds:
    """`device_copy` is in GB/s, if the attempt was timed on the device."""

    attempt: Timing
    library: Timing | None = None
    device_copy: float | None = None


def speeds(fn: Attempt, sprint: Sprint) -> Speeds:
    """Time a right attempt, in turns with the library if that can do the job."""
    rivals = {"attempt": partial(fn, *sprint.case())}
    if sprint.library:
        rivals["library"] = partial(sprint.library, *sprint.case())
    with _one_thread():
        result = rivals["attempt"]()  # which may plan or compile
        if sprint.on_device and hasattr(result, "run"):
            from tilebook.testing import _device  # loads PyOpenCL

            timing = _device.timed(result.run, bytes=sprint.bytes)
            return Speeds(timing, None, _device.copy_gb_per_s(sprint.bytes or 0))
        _child.step(None)
        start = perf_counter()
        rivals["attempt"]()
        once = Timing(perf_counter() - start, sprint.bytes, sprint.flops)
        if once.seconds > _SLOW:
            del rivals["attempt"]
        timings = race(rivals, bytes=sprint.bytes, flops=sprint.flops, rounds=9)
    return Speeds(timings.get("attempt", once), timings.get("library"))


def library_alone(fn: Attempt, sprint: Sprint) -> None:
    """After a race has failed, this tells whose fault that was."""
    if sprint.library:
        with _one_thread():
            sprint.library(*sprint.case())


@contextmanager
def _one_thread() -> Iterator[None]:
    """The limits are those of one core."""
    with ExitStack() as stack:
        stack.callback(set_num_threads, get_num_threads())
        set_num_threads(1)
        if numba := sys.modules.get("numba"):
            with suppress(ValueError):  # raised until a prange has started threads
                numba.threading_layer()
                stack.callback(numba.set_num_threads, numba.get_num_threads())
                numba.set_num_threads(1)
        yield
