"""The process in which `_isolation` runs the reader's function.

It reads requests from its standard input, and writes messages to its standard output.
"""

import faulthandler
import os
import pickle
import shutil
import signal
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO, Literal

import cloudpickle
import numpy as np

from tilebook.core.threads import get_num_threads, set_num_threads
from tilebook.testing import _parcel
from tilebook.testing._failure import is_readers, raised

# "result" and "failure" end a request. The others come on the way.
Topic = Literal["result", "failure", "step", "compiling"]
STALE = "stale"  # the result of a load that needs a new process
PATIENCE = 300.0  # seconds to start, to load or to compile
_GRACE = 120.0  # seconds

_messages: BinaryIO | None = None
_seconds = 0.0  # the time limit of the request
last_step: object = None


def step(label: object) -> None:
    """From a task: start the time limit again, and name what is about to run."""
    global last_step
    last_step = label
    _send("step", label)
    _set_last_resort(_seconds)


def is_child() -> bool:
    """From a task: whether this process may crash."""
    return _messages is not None


def _tell_of_compiling(busy: bool) -> None:
    _send("compiling", busy)
    _set_last_resort(PATIENCE if busy else _seconds)


def _set_last_resort(limit: float) -> None:
    """End this process well after `limit`, in case the parent was killed and cannot.
    This timer, unlike a Python thread, runs while compiled code holds the GIL."""
    if is_child():
        faulthandler.dump_traceback_later(2 * limit + _GRACE, exit=True)


def _send(topic: Topic, content: object) -> None:
    if _messages is not None:
        data = pickle.dumps((topic, cloudpickle.dumps(content)))
        _messages.write(data)
        _messages.flush()


@dataclass(frozen=True)
class Settings:
    """What a function may rely on in its process, besides its globals."""

    path: list[str]
    folder: str
    environment: dict[str, str]
    threads: int
    float_errors: Any
    warning_filters: list[Any]
    has_numba: bool

    @classmethod
    def here(cls, environment: Mapping[str, str]) -> "Settings":
        known = "builtins", "numpy", "numba"  # other categories would need importing
        filters = [f for f in warnings.filters if f[2].__module__.startswith(known)]
        return cls(
            list(sys.path),
            os.getcwd(),
            {**os.environ, **environment},
            get_num_threads(),
            np.geterr(),
            filters,
            "numba" in sys.modules,
        )

    def apply(self) -> None:
        sys.path[:] = self.path
        os.chdir(self.folder)
        os.environ.update(self.environment)
        set_num_threads(self.threads)
        np.seterr(**self.float_errors)
        warnings.resetwarnings()
        warnings.filters[:] = self.warning_filters  # type: ignore[index]


class Server:
    """Holds one function at a time. A request is the name of a method."""

    def __init__(self, started: float) -> None:
        self._started = started
        self._fn: Any = None
        self._files: set[str] = set()
        self._boundscheck = False

    def load(
        self, parcel: _parcel.Parcel, settings: Settings, boundscheck: bool
    ) -> Any:
        if self._is_stale(boundscheck):
            return STALE
        settings.apply()
        if settings.has_numba or boundscheck:
            from tilebook.testing import _compiling  # loads Numba

            _compiling.watch(_tell_of_compiling)
            _compiling.check_bounds(boundscheck)
        self._files, self._boundscheck = set(parcel.sources), boundscheck
        self._fn = _parcel.unpack(parcel)
        return None

    def run(self, task: Callable[..., Any], *args: Any) -> Any:
        return task(self._fn, *args)

    def _is_stale(self, boundscheck: bool) -> bool:
        """Whether code that this process imported is not what it would import now."""
        files = (vars(m).get("__file__") for m in list(sys.modules.values()) if m)
        modules = [file for file in files if file and is_readers(file)]
        if modules and (boundscheck or self._boundscheck):
            return True  # their Numba functions are compiled already
        if boundscheck and "pyopencl" in sys.modules:
            return True  # loading it is the sign that a function uses a device
        return any(
            not os.path.exists(file) or os.path.getmtime(file) >= self._started
            for file in (*modules, *_parcel.opened_libraries)
        )

    def serve(self, requests: BinaryIO) -> None:
        global _seconds
        while True:
            try:
                _seconds, request = pickle.load(requests)
            except EOFError:
                return
            _set_last_resort(_seconds)
            try:
                method, *args = pickle.loads(request)
                _send("result", getattr(self, method)(*args))
            except BaseException as error:
                _send("failure", raised(error, self._files))
            faulthandler.cancel_dump_traceback_later()


def main(stdout: str, stacks: str) -> None:
    """Serve. What is printed goes to the file `stdout`, and a crash to `stacks`."""
    global _messages
    started = time.time()
    requests, _messages = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(stdout, os.O_WRONLY | os.O_APPEND), 1)
    faulthandler.enable(os.open(stacks, os.O_WRONLY))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    Server(started).serve(requests)
    shutil.rmtree(os.path.dirname(stdout), ignore_errors=True)  # the parent has gone
