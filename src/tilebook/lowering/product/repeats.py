"""Most blocks are like an earlier one, moved. Their calls need no new plan."""

from collections.abc import Hashable, Iterable
from math import lcm

import numpy as np

from tilebook.lowering.product.blocks import Task
from tilebook.lowering.product.method import Method
from tilebook.lowering.product.sweeps import Call
from tilebook.lowering.product.views import BUFFERS, Box, View
from tilebook.lowering.tiles import Offsets


class Repeats:
    """A block's corner is its first row on each axis, first column and group."""

    def __init__(self, method: Method) -> None:
        dims = self.dims = method.form.rows
        # Each view, and by how many of its indices a step of the corner moves it.
        ones, strides = [1] * len(dims), [dim.stride for dim in dims]
        views = [(x, [*ones, 1, 0]) for x in method.results]
        for term, a, b in zip(method.terms, method.a, method.b, strict=True):
            views += [(x, [*strides, method.lanewise, term.depth]) for x in a if x]
            views += [(x, [0] * len(dims) + [1, 0]) for x in b if x]
        # A whole period further on, every view has the same pattern of offsets.
        self.periods = [
            lcm(*(_period(x, k) for x, steps in views if steps[k]))
            for k in range(len(dims) + 2)
        ]
        # In Python's integers: a stride that is never taken may be of any size.
        slots = BUFFERS + len(method.problem.specs)
        self.bytes_a_period = np.zeros((slots, len(self.periods)), object)
        for x, steps in views:
            self.bytes_a_period[x.slot] = [
                period * step // digits[-1].place * digits[-1].stride * x.bits // 8
                for period, step, digits in zip(
                    self.periods, steps, x.digits, strict=True
                )
            ]
        shape = method.terms[0].a.spec.layout.shape if method.terms else ()
        self.lengths = [shape[dim.a] if shape and dim.a else 0 for dim in dims]
        self.known: dict[Hashable, tuple[Offsets, list[Call]]] = {}

    def calls(
        self, task: Task, rows: Box, context: Hashable, plan: Iterable[Call]
    ) -> list[Call]:
        """`plan` is read only if no block like this one has had the same context."""
        corner = *(each.start for each in rows), task.columns.start, task.group
        periods, within = np.divmod(corner, self.periods)
        borders = map(self._border, range(len(rows)), rows)
        key = context, *within.tolist(), *map(len, rows), len(task.columns), *borders
        if key not in self.known:
            self.known[key] = periods, list(plan)
            return self.known[key][1]
        first, calls = self.known[key]
        shifts = self.bytes_a_period @ (periods - first)
        moved = np.outer(shifts.astype(np.int64), [0, 1])
        return [x._replace(words=x.words + moved[x.words[:, 0]]) for x in calls]

    def _border(self, axis: int, rows: range) -> tuple[int, int]:
        """How far the rows reach into the padding, before and after."""
        dim = self.dims[axis]
        low = rows[0] * dim.stride - dim.before
        high = rows[-1] * dim.stride + (dim.taps - 1) * dim.dilation - dim.before
        return min(low, 0), max(high + 1 - self.lengths[axis], 0) if dim.b else 0


def _period(x: View, axis: int) -> int:
    """Twice as long for four-bit values, so that it is whole bytes."""
    return x.digits[axis][-1].place * (1 + (x.bits < 8))
