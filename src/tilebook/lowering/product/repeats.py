"""Most blocks are like an earlier one, moved. Their calls need no new plan."""

from collections.abc import Hashable, Iterable, Sequence
from math import lcm

import numpy as np

from tilebook.lowering.nest.tiles import Offsets
from tilebook.lowering.product.blocks import Chunk, Task
from tilebook.lowering.product.method import Method
from tilebook.lowering.product.sweeps import Call
from tilebook.lowering.product.views import BUFFERS, COLUMN, DEPTH, Box, View


class Repeats:
    """A block's corner is its first row and its first tap along each axis, its first
    column, its group, and its first k."""

    def __init__(self, method: Method) -> None:
        self.dims = method.form.rows
        moves = list(_moves(method))
        # A whole period further on, every view has the same pattern of offsets.
        self.periods = [lcm(*(_period(x, k) for x, k, _ in each)) for each in moves]
        # In Python's integers: a stride that is never taken may be of any size.
        slots = BUFFERS + len(method.problem.specs)
        self.bytes_a_period = np.zeros((slots, len(moves)), object)
        for number, each in enumerate(moves):
            for x, axis, step in each:
                place, _, stride = x.digits[axis][-1]
                elements = self.periods[number] * step // place * stride
                self.bytes_a_period[x.slot, number] = elements * x.bits // 8
        shape = method.terms[0].a.spec.layout.shape if method.terms else ()
        self.lengths = [shape[dim.a] if shape and dim.a else 0 for dim in self.dims]
        self.known: dict[Hashable, tuple[Offsets, list[Call]]] = {}

    def calls(
        self,
        task: Task,
        rows: Box,
        chunks: Sequence[Chunk],
        context: Hashable,
        plan: Iterable[Call],
    ) -> list[Call]:
        """`plan` is read only if no block like this one has had the same context."""
        _, taps, depth = chunks[0] if chunks else (0, [range(1)] * len(rows), range(1))
        box = *rows, *taps, task.columns, range(task.group, task.group + 1), depth
        periods, within = np.divmod([each.start for each in box], self.periods)
        borders = map(self._border, range(len(rows)), rows, taps)
        terms = tuple(chunk.term for chunk in chunks)
        key = context, terms, *within.tolist(), *map(len, box), *borders
        if key not in self.known:
            self.known[key] = periods, list(plan)
            return self.known[key][1]
        first, calls = self.known[key]
        moved = np.zeros((len(self.bytes_a_period), 2), np.int64)
        moved[:, 1] = self.bytes_a_period @ (periods - first)
        return [Call(k, x + moved[x[:, 0]], tables) for k, x, tables in calls]

    def _border(self, axis: int, rows: range, taps: range) -> tuple[int, int]:
        """How far the rows reach into the padding, before and after."""
        dim = self.dims[axis]
        low, high = (
            rows[k] * dim.stride + taps[k] * dim.dilation - dim.before for k in (0, -1)
        )
        return min(low, 0), max(high + 1 - self.lengths[axis], 0) if dim.b else 0


def _moves(method: Method) -> Iterable[list[tuple[View, int, int]]]:
    """For each index of the corner: the views that it moves, along which axis, and by
    how many indices a step."""
    a, b = ([x for each in side for x in each if x] for side in (method.a, method.b))
    for axis, dim in enumerate(method.form.rows):
        results = [(x, axis, 1) for x in method.results]
        yield results + [(x, axis, dim.stride) for x in a]
    for axis, dim in enumerate(method.form.rows):
        yield [(x, axis, 1) for x in b] + [(x, axis, dim.dilation) for x in a if dim.b]
    yield [(x, COLUMN, 1) for x in method.results + b + a * method.lanewise]
    yield [(x, DEPTH, method.form.depth.size) for x in a]
    yield [(x, DEPTH, 1) for x in a + b]


def _period(x: View, axis: int) -> int:
    """Twice as long for four-bit values, so that it is whole bytes."""
    return x.digits[axis][-1].place * (1 + (x.bits < 8))
