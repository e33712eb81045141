"""One frozen, hashable description a primitive. Building it is the validation."""

from dataclasses import dataclass, field
from itertools import accumulate
from typing import ClassVar

from tilebook.core.building import cached_property
from tilebook.core.chain import Chain
from tilebook.core.spec import Spec


@dataclass(frozen=True)
class Problem:
    primitive: ClassVar[str]  # also the name of its module in each back end
    writes_tables: ClassVar[bool] = False  # those of the destination
    srcs: tuple[Spec, ...]
    dst: Spec
    # Further results. A call allocates them, dense and without scales.
    side_results: tuple[Spec, ...] = field(default=(), kw_only=True)
    chain: Chain = field(default=(), kw_only=True)
    # An input may be the very same elements as the destination.
    in_place: bool = field(default=False, kw_only=True)

    @cached_property
    def specs(self) -> tuple[Spec, ...]:
        """Of a call's buffers: the destination, the inputs, each one's tables, and last
        the side results."""
        operands = self.dst, *self.srcs
        tables = (table.spec for x in operands for table in x.tables)
        return *operands, *tables, *self.side_results

    @property
    def results(self) -> tuple[Spec, ...]:
        return self.dst, *self.side_results

    @cached_property
    def first_table(self) -> tuple[int, ...]:
        """For the destination and each input, the buffer that its scales would be."""
        counts = (len(x.tables) for x in (self.dst, *self.srcs))
        return tuple(accumulate(counts, initial=1 + len(self.srcs)))

    @property
    def elementwise(self) -> range:
        """The inputs that may be the very same elements as the destination."""
        return range(0)

    @property
    def compares(self) -> bool:
        """Whether each result is one of the elements, picked by its value."""
        return False

    @property
    def parameters(self) -> int:
        """How many numbers a call passes to the kernel."""
        return sum(step.parameters for step in self.chain)

    @property
    def reads_dst(self) -> bool:
        return self.in_place or any(step.kind == "sum" for step in self.chain)
