"""A transfer moves a block of the matrix through an epilogue: from the source to a
thread's scratch memory, or from there to the destination."""

from collections.abc import Mapping
from itertools import count
from typing import NamedTuple

from tilebook.core import dtypes
from tilebook.core.layout import Layout
from tilebook.core.spec import Spec
from tilebook.lowering.epilogue import Assembly, Epilogue, copy
from tilebook.lowering.operand import Operand
from tilebook.lowering.rows.matrix import Dim, Part, dims
from tilebook.problems import Problem

# Operands in scratch memory have these in place of a buffer's number.
STAGE, TERMS, FIRST, SECOND = -1, -2, -3, -4
_SCALAR = Layout(())


class Local(NamedTuple):
    """Where an operand lies in scratch memory. It starts anew with each block."""

    start: int  # in bytes
    row_stride: int
    element_stride: int


class Transfer(NamedTuple):
    """Tuples have an entry for each operand, the destination's first."""

    epilogue: Epilogue
    buffers: tuple[int, ...]
    origins: tuple[int, ...]
    rows: list[Dim]
    elements: list[Dim]
    row_strides: tuple[int, ...]  # within a run
    element_strides: tuple[int, ...]
    along: bool  # whether the lanes of a vector are elements of one row
    streams: bool = False  # whether its stores go past the caches

    @property
    def is_plain(self) -> bool:
        """Whether two strides for each operand reach the whole matrix."""
        dims = *self.rows, *self.elements
        return len(dims) == 2 and not any(dim.bends for dim in dims)

    @property
    def lane_strides(self) -> tuple[int, ...]:
        lanes, strides = self.rows, self.row_strides
        if self.along:
            lanes, strides = self.elements, self.element_strides
        return strides if lanes[0].size > 1 else (1,) * len(strides)

    @property
    def obstacle(self) -> tuple[int, str] | None:
        """The buffer that keeps it from using vectors, and how."""
        each = zip(self.buffers, self.epilogue.bits, self.lane_strides, strict=True)
        for buffer, bits, stride in each:
            if bits == 4:
                return buffer, "two values in each byte"
            if stride not in (0, 1):
                return buffer, f"a stride of {stride} from one lane to the next"
        return None


def local(buffer: int, dtype: str) -> Operand:
    return Operand(buffer, Spec(_SCALAR, dtypes.BY_NAME[dtype]), buffer)


def reading(problem: Problem, dtype: str) -> Assembly:
    """From the source to the stage, which holds its values in this type."""
    line = Assembly(problem, local(STAGE, dtype), Operand.of(problem, 1))
    if problem.srcs[0].scaling and not compares_stored(problem):
        line.dequantize()
    return line


def compares_stored(problem: Problem) -> bool:
    """One scale keeps the order of the stored bytes, or reverses it. So it is enough
    to dequantize the byte that wins."""
    x = problem.srcs[0]
    is_byte = dtypes.name(x.dtype) in ("s8", "u8")
    return problem.compares and is_byte and bool(x.scaling and x.scaling.per_tensor)


def reduced(problem: Problem, dtype: str) -> Operand:
    """The first statistic, as what the result is made from."""
    first = local(FIRST, dtype)
    return first._replace(owner=1) if compares_stored(problem) else first


def writing(problem: Problem, first: Operand, *steps: tuple[str, Operand]) -> Assembly:
    """From `first` to the result: these steps, then the chain, and then the scales."""
    line = Assembly(problem, Operand.of(problem, 0), first)
    if first.owner == 1 and problem.srcs[0].scaling:
        line.dequantize()
    for name, operand in steps:
        line.apply(name, operand)
    line.run(problem.chain, count(2))
    line.quantize()
    return line


def transfer(
    line: Assembly,
    rows: list[Dim],
    elements: list[Dim],
    places: Mapping[int, Local],
    along: bool,
) -> Transfer:
    """`places` has the operands that are in scratch memory."""
    epilogue, origins, strides = line.finish(), [], []
    for k, x in enumerate(line.operands):
        if x.buffer in places:
            start, *steps = places[x.buffer]
            origins.append(8 * start // epilogue.bits[k])
        else:
            steps = [rows[0].strides[k], elements[0].strides[k]]
            origins.append(x.origin)
        strides.append(steps)
    buffers = tuple(x.buffer for x in line.operands)
    by_row, by_element = zip(*strides, strict=True)
    how = rows, elements, by_row, by_element, along
    return Transfer(epilogue, buffers, tuple(origins), *how)


def paddings(problem: Problem) -> list[tuple[Transfer, range]]:
    """For each padded axis of the result, a transfer of zeros whose elements are that
    axis, and the elements that it has to write."""
    dst, found = Operand.of(problem, 0), []
    layout = problem.dst.layout
    shape = layout.padded_shape
    for axis, (size, padded) in enumerate(zip(layout.shape, shape, strict=True)):
        if size == padded:
            continue
        digits = {a: [each] for a, each in enumerate(layout._digits)}
        others = [Part(a, shape[a]) for a in reversed(layout._order) if a != axis]
        rows, elements = dims(others, digits, 1), dims([Part(axis, padded)], digits, 1)
        zeros = Epilogue(copy(problem.dst.dtype).dst)
        how = rows, elements, rows[0].strides, elements[0].strides, True
        found.append((Transfer(zeros, (0,), (dst.origin,), *how), range(size, padded)))
    return found
