"""Timing on the OpenCL device. Importing this module loads PyOpenCL."""

from collections.abc import Callable

import numpy as np
import pyopencl as cl

from tilebook.backends.opencl.device import queue
from tilebook.testing.timing import Timing, bench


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
