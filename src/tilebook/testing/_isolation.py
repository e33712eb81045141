"""Runs the reader's function in another process, which may crash or hang in our place.

The process is spawned, since OpenCL does not survive a fork. It does not import the
reader's script, which so needs no `__main__` guard. It stays for the next function.
"""

import atexit
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Self

import cloudpickle

from tilebook.testing import _child, _parcel
from tilebook.testing._child import PATIENCE, STALE, Settings
from tilebook.testing._failure import Failure, line_in_dump, raised

_TICK = 0.1  # seconds
_MOST_PRINTED = 100_000  # bytes that are passed on, for one function
_READ_ONCE = ("TILEBOOK_", "NUMBA_", "PYOPENCL_", "POCL_", "OCL", "OMP_", "OPENBLAS_")
_START = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from tilebook.testing._child import main; main(*sys.argv[1:3])"
)


@dataclass(frozen=True)
class Outcome:
    """What a task returned, or its failure. `step` is what it last gave to `step`."""

    value: Any = None
    failure: Failure | None = None
    step: Any = None


class Isolated:
    """A copy of `fn` in a child process. Use it in a `with` statement.

    The copy keeps its state from one `run` to the next, but starts anew after a crash
    or a hang. A function that cannot be copied runs in this process, with no
    protection and no time limit, and `why_not` then says why. It can change in a `run`.

    Args:
        fn: Any callable, or a structure that holds some.
        boundscheck: Compile the reader's Numba functions so that a stray index raises.
        quiet: Drop what it prints, instead of passing that on.
        launcher: A command that starts Python, such as a simulator.
        environment: Variables that differ in the child of that launcher.

    >>> with Isolated(lambda n: 6 // n) as child:
    ...     child.call(2).value, child.call(0).failure.error
    (3, 'ZeroDivisionError')
    """

    def __init__(
        self,
        fn: object,
        *,
        boundscheck: bool = False,
        quiet: bool = False,
        launcher: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.why_not: str | None = None
        self.has_compiled = False  # whether Numba has been at work in the child
        self._fn, self._boundscheck, self._launcher = fn, boundscheck, tuple(launcher)
        self._environment = environment or {}
        self._may_print = 0 if quiet else _MOST_PRINTED
        self._files: set[str] = set()
        self._process: _Process | None = None

    def __enter__(self) -> Self:
        self._load()
        return self

    def __exit__(self, *error: object) -> None:
        process, self._process = self._process, None
        if process is not None:
            _keep(process)

    def call(self, *args: Any, seconds: float = 10) -> Outcome:
        """The outcome of `fn(*args)`."""
        return self.run(_call, *args, seconds=seconds)

    def run(self, task: Callable[..., Any], *args: Any, seconds: float = 10) -> Outcome:
        """The outcome of `task(fn, *args)`, which may take `seconds` besides compiling.

        A task may call `_child.step` to start that limit again.
        """
        if self._process is None and self.why_not is None:
            self._load()
        if self.why_not is not None:
            return self._run_here(task, *args)
        outcome = self._ask(seconds, "run", task, *args)
        if why_not := _left_behind(outcome.failure):
            self.discard()
            self.why_not = why_not
            here = self._run_here(task, *args)
            if not _left_behind(here.failure):
                return here
            self.why_not = None
        return outcome

    @property
    def is_alive(self) -> bool:
        """Whether the copy that last ran is still there."""
        return self._process is not None

    def hush(self) -> None:
        """Drop what it prints from now on."""
        self._may_print = 0

    def discard(self) -> None:
        """End the child, whose memory may be damaged. The next `run` starts another."""
        process, self._process = self._process, None
        if process is not None:
            process.end()

    def _run_here(self, task: Callable[..., Any], *args: Any) -> Outcome:
        _child.step(None)
        try:
            value = task(self._fn, *args)
        except (Exception, SystemExit) as error:
            return Outcome(None, raised(error, self._files), _child.last_step)
        return Outcome(value, None, _child.last_step)

    def _load(self) -> None:
        # A module with a global that cannot be copied may still be imported.
        for copy_module in (True, False):
            try:
                parcel = _parcel.pack(self._fn, copy_module=copy_module)
            except Exception as error:  # any __reduce__ may raise anything
                self.why_not = f"it cannot be copied ({error})"
                continue
            self._files = set(parcel.sources)
            if (failure := self._deliver(parcel).failure) is None:
                self.why_not = None
                return
            self.why_not = f"its copy does not load ({failure.sentence})"
            self.discard()

    def _deliver(self, parcel: _parcel.Parcel) -> Outcome:
        request = "load", parcel, Settings.here(self._environment), self._boundscheck
        self._process = _take(self._launcher)
        if self._process is not None:
            outcome = self._ask(PATIENCE, *request)
            if outcome.value != STALE and self._process is not None:
                return outcome
            self.discard()
        try:
            self._process = _Process(self._launcher)
        except OSError as error:
            return Outcome(failure=raised(error, ()))
        return self._ask(PATIENCE, *request)

    def _ask(self, seconds: float, *request: Any) -> Outcome:
        assert self._process is not None
        try:
            self._process.send(seconds, cloudpickle.dumps(request))
            return self._wait(self._process, seconds)
        except BaseException:  # such as Ctrl-C
            self.discard()
            raise

    def _wait(self, process: "_Process", seconds: float) -> Outcome:
        # Ticks are counted, so that time in which the machine slept is not.
        step, compiling, running_for, compiling_for = None, False, 0.0, 0.0
        while running_for < seconds and compiling_for < PATIENCE:
            try:
                topic, content = process.messages.get(timeout=_TICK)
            except Empty:
                self._pass_on_output(process)
                running_for += 0 if compiling else _TICK
                compiling_for += _TICK if compiling else 0
                continue
            if topic == "step":
                step, running_for, compiling_for = pickle.loads(content), 0, 0
            elif topic == "compiling":
                compiling, self.has_compiled = pickle.loads(content), True
            elif topic == "ended":
                return Outcome(failure=self._post_mortem(process, None), step=step)
            else:
                self._pass_on_output(process)
                if topic == "failure":
                    return Outcome(failure=pickle.loads(content), step=step)
                return Outcome(pickle.loads(content), step=step)
        self._pass_on_output(process)
        self.hush()
        process.abort()
        waited = PATIENCE if compiling else seconds
        return Outcome(failure=self._post_mortem(process, waited), step=step)

    def _post_mortem(self, process: "_Process", waited: float | None) -> Failure:
        status, last_words = process.wait(), process.printed("stderr", 2000).strip()
        self._pass_on_output(process)
        line = line_in_dump(process.printed("stacks", _MOST_PRINTED), self._files)
        self.discard()
        if waited is not None:
            return Failure("hang", f"It had not ended after {waited:g} s.", line)
        if status < 0:
            error = signal.Signals(-status).name
            sentence = f"It crashed its process with {error}."
        else:
            error, sentence = "", f"It ended its process with status {status}."
        return Failure("crash", f"{sentence}\n{last_words}".strip(), line, error)

    def _pass_on_output(self, process: "_Process") -> None:
        for name, stream in (("stdout", sys.stdout), ("stderr", sys.stderr)):
            if text := process.printed(name, self._may_print):
                self._may_print = max(0, self._may_print - len(text))
                stream.write(text if self._may_print else f"{text}\n[and so on]\n")


def _call(fn: Callable[..., Any], *args: Any) -> Any:
    return fn(*args)


def _left_behind(failure: Failure | None) -> str | None:
    """Why a failure may be the copy's alone. Only a call in this process can tell."""
    if failure is None:
        return None
    if failure.from_compiler:
        from tilebook.testing import _compiling  # loads Numba

        if _compiling.is_extended():
            return "it needs what this process has registered with Numba"
    elif failure.error == "LogicError" and "when processing arg" in failure.sentence:
        return "a copy of an OpenCL kernel forgets set_scalar_arg_dtypes"
    elif failure.error == "NameError":
        names = re.findall(r"name '(\w+)'", failure.sentence)
        if names and names[0] in vars(sys.modules["__main__"]):
            return f"it finds {names[0]} only as it runs"
    return None


class _Process:
    """The child, its messages, and the files that it prints to."""

    def __init__(self, launcher: tuple[str, ...]) -> None:
        self.conditions = _conditions(launcher)
        self.messages: SimpleQueue[tuple[str, bytes]] = SimpleQueue()
        self._folder = Path(tempfile.mkdtemp(prefix="tilebook-"))
        self._read = dict.fromkeys(("stdout", "stderr", "stacks"), 0)
        for name in self._read:
            (self._folder / name).touch()
        files = (str(self._folder / name) for name in ("stdout", "stacks"))
        python = sys.executable, "-u", "-X", "utf8", "-c", _START
        with open(self._folder / "stderr", "ab") as stderr:
            self._popen = subprocess.Popen(
                [*launcher, *python, *files, *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        _running.add(self)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self._popen.stdout is not None
        with self._popen.stdout as pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self.messages.put(pickle.load(pipe))
        self.messages.put(("ended", b""))

    def send(self, seconds: float, request: bytes) -> None:
        assert self._popen.stdin is not None
        with suppress(OSError):  # it has ended, and a message will say so
            pickle.dump((seconds, request), self._popen.stdin)
            self._popen.stdin.flush()

    def printed(self, name: str, most: int) -> str:
        """Up to `most` bytes of what is new in one of the files. The rest is lost."""
        path = self._folder / name
        if (size := path.stat().st_size) <= self._read[name]:
            return ""
        with open(path, "rb") as file:
            file.seek(self._read[name])
            data = file.read(min(most, size - self._read[name]))
        if size > _MOST_PRINTED:  # an endless loop that prints must not fill the disk
            os.truncate(path, size := 0)
        self._read[name] = size
        return data.decode(errors="replace")

    def abort(self) -> None:
        """End it, so that it writes its stacks where the system allows that."""
        if sys.platform == "win32":
            self._popen.kill()
        else:
            self._popen.send_signal(signal.SIGABRT)

    def wait(self) -> int:
        """The exit status of a process that is ending."""
        with suppress(subprocess.TimeoutExpired):
            return self._popen.wait(5)
        self._popen.kill()
        return self._popen.wait()

    def end(self) -> None:
        assert self._popen.stdin is not None
        _running.discard(self)
        self._popen.kill()
        self._popen.wait()
        with suppress(OSError):
            self._popen.stdin.close()
        shutil.rmtree(self._folder, ignore_errors=True)


_running: set[_Process] = set()
_idle: list[_Process] = []


def _conditions(launcher: tuple[str, ...]) -> object:
    """What a process cannot change once it has started."""
    return launcher, {k: v for k, v in os.environ.items() if k.startswith(_READ_ONCE)}


def _take(launcher: tuple[str, ...]) -> _Process | None:
    """The idle process, if there is one and it will do."""
    if launcher:
        return None
    with suppress(IndexError):
        process = _idle.pop()
        if process.conditions == _conditions(launcher):
            return process
        process.end()
    return None


def _keep(process: _Process) -> None:
    if _idle or process.conditions != _conditions(()):
        process.end()
    else:
        _idle.append(process)


@atexit.register
def _end_all() -> None:
    for process in list(_running):
        process.end()


def _disown() -> None:
    """After a fork: the processes are the parent's. They stay referenced, since
    collecting one would warn that it still runs."""
    _inherited.extend(_running)
    _running.clear()
    _idle.clear()


_inherited: list[_Process] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
