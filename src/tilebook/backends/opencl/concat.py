"""Concat on an OpenCL device."""

from tilebook.backends import Implementation, Kernel
from tilebook.backends.opencl.launch import Job, launcher
from tilebook.backends.opencl.nest.moves import by_nests, by_walks, nest_jobs
from tilebook.lowering.epilogue import copy as copy_of
from tilebook.lowering.nest.loops import Loop, Nest, simplify
from tilebook.lowering.nest.moves import concat_moves
from tilebook.lowering.nest.runs import runs
from tilebook.problems.concat import Concat


def _simple(problem: Concat) -> Kernel:
    """An input's runs are the rows of one nest. Zeroing the padding comes last."""
    found, copy = runs(problem), copy_of(problem.dst.dtype)
    jobs: list[Job] = []
    for run in found.runs:
        outer = map(
            Loop, found.extents, zip(found.dst_strides, run.src_strides, strict=True)
        )
        nest = Nest((run.dst, run.src), (*outer, Loop(run.length, (1, 1))))
        jobs += nest_jobs(problem, simplify(nest), copy, (0, 1 + run.source))
    for nest in found.padding:
        jobs += nest_jobs(problem, nest, copy, (0, 0))
    return launcher(jobs)


IMPLEMENTATIONS = (
    Implementation("simple", _simple),
    Implementation("nest", lambda problem: by_nests(problem, concat_moves(problem))),
    Implementation("general", lambda problem: by_walks(concat_moves(problem))),
)
