"""Most blocks of rows are like an earlier one, moved. Their calls need no new plan."""

from collections.abc import Hashable, Iterable
from math import lcm

from tilebook.lowering.product.method import Method
from tilebook.lowering.product.sweeps import Call
from tilebook.lowering.product.views import Box


class Repeats:
    def __init__(self, method: Method) -> None:
        dims = self.dims = method.form.rows
        # Each view that rows move, and by how many of its indices a row does.
        self.views = [(x, [1] * len(dims)) for x in method.results]
        strides = [dim.stride for dim in dims]
        self.views += [(x, strides) for a in method.a for x in a if x]
        self.periods = [
            lcm(*(x.digits[k][-1].place * (1 + (x.bits < 8)) for x, _ in self.views))
            for k in range(len(dims))
        ]
        shape = method.terms[0].a.spec.layout.shape if method.terms else ()
        self.lengths = [shape[dim.a] if shape and dim.a else 0 for dim in dims]
        self.known: dict[Hashable, tuple[Box, list[Call]]] = {}

    def calls(self, rows: Box, context: Hashable, plan: Iterable[Call]) -> list[Call]:
        """`plan` is read only if no block like this one has had the same context."""
        key = context, tuple(map(self._kind, range(len(rows)), rows))
        if key not in self.known:
            self.known[key] = rows, list(plan)
            return self.known[key][1]
        first, calls = self.known[key]
        moved = {}
        for x, steps in self.views:
            elements = sum(
                (new.start - old.start) * step // digits[-1].place * digits[-1].stride
                for new, old, step, digits in zip(
                    rows, first, steps, x.digits, strict=False
                )
            )
            moved[x.slot] = elements * x.bits // 8
        return [
            Call(
                kernel,
                [
                    (x[0], x[1] + moved.get(x[0], 0)) if type(x) is tuple else x
                    for x in arguments
                ],
            )
            for kernel, arguments in calls
        ]

    def _kind(self, axis: int, rows: range) -> tuple[int, ...]:
        """The size, the place within the layouts' blocks, and the padding it meets."""
        dim = self.dims[axis]
        low = rows[0] * dim.stride - dim.before
        high = rows[-1] * dim.stride + (dim.taps - 1) * dim.dilation - dim.before
        beyond = max(high + 1 - self.lengths[axis], 0) if dim.b else 0
        return len(rows), rows.start % self.periods[axis], min(low, 0), beyond
