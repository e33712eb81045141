"""Guarded memory on the device, where no staging can hide a stray write."""

from contextlib import contextmanager

import numpy as np

from tests.support import spec
from tilebook.api.tensor import bind
from tilebook.backends.opencl import upload
from tilebook.core.storage import HostBuffer


@contextmanager
def on_device(*memories):
    """Each `Memory`'s tensor on the device, guards and all. Then they all come back."""
    wholes = [upload(HostBuffer.of(m.raw)) for m in memories]
    yield [
        bind(spec(m), whole.part(_start(m), spec(m).nbytes))
        for m, whole in zip(memories, wholes, strict=True)
    ]
    for m, whole in zip(memories, wholes, strict=True):
        m.raw[:] = np.asarray(whole.to_host())


def _start(memory):
    return memory.tensor._buffer.address - memory.raw.ctypes.data
