"""Run a device's kernel on host tensors."""

from collections.abc import Sequence
from math import prod

import numpy as np

from tilebook import dispatch
from tilebook.api import arrays
from tilebook.backends import Kernel
from tilebook.core import dtypes
from tilebook.core.spec import Spec
from tilebook.core.storage import HostBuffer
from tilebook.problems import Problem


def staged(kernel: Kernel, problem: Problem, device: str) -> Kernel:
    """A kernel that uploads the inputs, runs `kernel` and brings the results back."""
    backend, dst = dispatch.load(device), problem.dst
    bits = dtypes.bits(dst.dtype)
    whole = prod(dst.layout.padded_shape) * bits == dst.nbytes * 8
    words = Spec(dst.layout, np.dtype((np.void, dst.dtype.itemsize)))
    first_side = len(problem.specs) - len(problem.side_results)

    def run(buffers: Sequence[HostBuffer], parameters: Sequence[float]) -> None:
        target, *sources = buffers[:first_side]
        sides = [backend.allocate(host.size) for host in buffers[first_side:]]
        # Four-bit results share bytes with their neighbours, which must come back too.
        keep = problem.reads_dst or (bits == 4 and not whole)
        result = backend.upload(target) if keep else backend.allocate(target.size)
        others = [*map(backend.upload, sources)]
        kernel([result, *others, *sides], parameters)
        for k, table in enumerate(
            dst.tables * problem.writes_tables, len(problem.srcs)
        ):
            written = arrays.places(table.spec, others[k].to_host())
            arrays.places(table.spec, sources[k])[...] = written
        for host, side in zip(buffers[first_side:], sides, strict=True):
            np.asarray(host)[:] = np.asarray(side.to_host())
        if whole or bits == 4:
            np.asarray(target)[:] = np.asarray(result.to_host())
        else:
            arrays.places(words, target)[...] = arrays.places(words, result.to_host())

    return run
