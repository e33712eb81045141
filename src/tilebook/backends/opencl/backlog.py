"""What the host has queued and not yet waited for."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import pyopencl as cl

from tilebook.backends.opencl.device import queue

LONG_WORK = 2**26  # elements: milliseconds, even on a GPU
COMPLETE = cl.command_execution_status.COMPLETE  # pending is more, an error less


class Backlog:
    def __init__(self) -> None:
        self.work = 0  # roughly, in elements
        self.launches: dict[int, cl.Event] = {}  # the latest of each kernel

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Around a copy that blocks. It may succeed although a kernel before it failed,
        and then no later result can be trusted either."""
        commands, launches = queue(), self.launches.copy()
        if self.work > LONG_WORK:  # Ctrl-C ends a sleep, but not a wait in the driver
            marker, start = cl.enqueue_marker(commands), time.monotonic()
            commands.flush()
            while marker.command_execution_status > COMPLETE:
                time.sleep(min((time.monotonic() - start) / 128, 0.05))
        self.work = 0
        yield
        for kernel, event in launches.items():
            if (status := event.command_execution_status) < COMPLETE:
                raise RuntimeError(
                    f"an OpenCL kernel failed with status {status}. If a new process "
                    "fails too, delete the driver's cache, such as ~/.cache/pocl."
                )
            if self.launches.get(kernel) is event:
                self.launches.pop(kernel, None)


backlog = Backlog()
