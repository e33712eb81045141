"""An operand: a buffer, and the digits that take an index to an offset in it."""

from typing import NamedTuple

from tilebook.core import dtypes
from tilebook.core.granularity import Block
from tilebook.core.layout import Digit
from tilebook.core.spec import Role, Spec
from tilebook.problems import Problem


class Operand(NamedTuple):
    buffer: int  # which of the call's
    spec: Spec
    owner: int  # the buffer of the tensor whose index it goes by
    block: Block = ()  # of a table
    axes: tuple[
        int | None, ...
    ] = ()  # its own for each of the result's, if they differ
    role: Role | None = None  # of a table

    @classmethod
    def of(cls, problem: Problem, buffer: int) -> "Operand":
        return cls(buffer, problem.specs[buffer], buffer)

    @classmethod
    def tables(cls, problem: Problem, owner: int) -> list["Operand"]:
        """A tensor's scales, zero points and offsets, as far as it has them."""
        tensor = problem.specs[owner]
        if not tensor.scaling:
            return []
        first = problem.first_table[owner]
        return [
            cls(first + k, spec, owner, block, role=tensor.roles[k])
            for k, (spec, block) in enumerate(tensor.tables)
        ]

    @property
    def type(self) -> str:
        return dtypes.name(self.spec.dtype)

    @property
    def origin(self) -> int:
        """The offset of index (0, 0, ...)."""
        return self.spec.skip + self.spec.layout._origin

    def digits(
        self, from_end: int | None, size: int, words: int = 1
    ) -> tuple[Digit, ...]:
        """Along an axis of the result, counted from -1, that has this size."""
        layout = self.spec.layout
        if self.axes and from_end:
            from_end = self.axes[from_end]
        # This is all there is to broadcasting: along an axis that it lacks, an operand
        # has stride 0.
        if from_end is None or -from_end > len(layout.shape):
            return (Digit(1, size, 0),)
        group = self.block[from_end] if self.block else 1
        if group is None or (layout.shape[from_end] == 1 and (size > 1 or self.block)):
            return (Digit(1, size, 0),)
        if group == words == 1:
            return layout._digits[from_end]
        # And all there is to groups: the lowest digit of the index has stride 0.
        return (Digit(1, group, 0),) * (group > 1) + tuple(
            Digit(place * group, extent, stride * words)
            for place, extent, stride in layout._digits[from_end]
        )
