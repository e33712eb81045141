"""Timing and checking on the OpenCL device. Importing this module loads PyOpenCL."""

import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

from tilebook.backends.opencl.device import queue
from tilebook.testing._guards import POISON, Side
from tilebook.testing.timing import Timing, bench

_MARGIN = 2**16  # bytes on each side of a buffer: a multiple of any device's alignment


def timed(
    run: Callable[[], object], *, bytes: int | None = None, flops: int | None = None
) -> Timing:
    """Time the work that `run` puts in the queue, and not just the putting."""

    def finished() -> None:
        run()
        queue().finish()

    return bench(finished, bytes=bytes, flops=flops, rounds=3)


def copy_gb_per_s(bytes: int) -> float:
    """The speed of the device's own copy that reads plus writes this many bytes."""
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    half = np.ones(bytes // 2, np.uint8)
    src, dst = (cl.Buffer(queue().context, flags, hostbuf=half) for _ in range(2))
    return timed(lambda: cl.enqueue_copy(queue(), dst, src), bytes=bytes).gb_per_s


def guard_buffers(launch: Any) -> dict[str, Callable[[], Side | None]]:
    """Move a launch's `buffers` between margins of poison, before it runs.

    Returns:
        For each buffer, a function that says on which side the poison has changed.
    """
    strays: dict[str, Callable[[], Side | None]] = {}
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    for index, buffer in enumerate(launch.buffers):
        memory = np.full(buffer.size + 2 * _MARGIN, POISON, np.uint8)
        cl.enqueue_copy(queue(), memory[_MARGIN:-_MARGIN], buffer)
        whole = cl.Buffer(queue().context, flags, hostbuf=memory)
        launch.buffers[index] = whole.get_sub_region(_MARGIN, buffer.size)
        strays[f"the launch's array {index}"] = partial(_strayed, whole)
    return strays


def _strayed(whole: cl.Buffer) -> Side | None:
    memory = np.empty(whole.size, np.uint8)
    cl.enqueue_copy(queue(), memory, whole)
    if (memory[-_MARGIN:] != POISON).any():
        return "after"
    return "before" if (memory[:_MARGIN] != POISON).any() else None


def reduce(obj: object) -> Any:
    """How to make one of PyOpenCL's objects again in another process, or None.

    There the library's context and queue stand in for any others on its device.
    """
    if isinstance(obj, cl.Kernel):
        return cl.Kernel, (obj.program, obj.function_name)
    if isinstance(obj, cl.Program):
        if not obj.source:
            raise pickle.PicklingError("PyOpenCL's cache has dropped a kernel's source")
        program: Any = obj
        options = program.get_build_info(obj.devices[0], cl.program_build_info.OPTIONS)
        return _build, (obj.context, obj.source, options)
    if isinstance(obj, cl.Context) and obj.devices == [queue().device]:
        return _context, ()
    if isinstance(obj, cl.CommandQueue) and not obj.properties:
        return _queue_of, (obj.context,)
    return None


def _context() -> cl.Context:
    return queue().context


def _queue_of(context: cl.Context) -> cl.CommandQueue:
    return queue()


def _build(context: cl.Context, source: str, options: str) -> cl.Program:
    program = cl.Program(context, source)
    program.build(options)
    return program
