"""Concat on an OpenCL device."""

from tilebook.backends import Implementation, Kernel
from tilebook.backends.opencl.launch import launcher
from tilebook.backends.opencl.moves import by_nests, by_walks, nest_launch
from tilebook.lowering.epilogue import epilogue
from tilebook.lowering.moves import concat_moves
from tilebook.lowering.nest import Loop, Nest
from tilebook.lowering.runs import runs
from tilebook.problems.concat import Concat


def _simple(problem: Concat) -> Kernel:
    """An input's runs are the rows of one nest. Zeroing the padding comes last."""
    found, copy = runs(problem), epilogue([problem.dst.dtype], problem.dst.dtype)
    launches = []
    for run in found.runs:
        outer = map(
            Loop, found.extents, zip(found.dst_strides, run.src_strides, strict=True)
        )
        nest = Nest((run.dst, run.src), (*outer, Loop(run.length, (1, 1))))
        launches.append(nest_launch(nest, copy, (0, 1 + run.source)))
    return launcher(
        launches + [nest_launch(nest, copy, (0, 0)) for nest in found.padding]
    )


IMPLEMENTATIONS = (
    Implementation("simple", _simple),
    Implementation("nest", lambda problem: by_nests(concat_moves(problem))),
    Implementation("general", lambda problem: by_walks(concat_moves(problem))),
)
