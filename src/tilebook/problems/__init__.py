"""One frozen, hashable description a primitive. Building it is the validation."""

from dataclasses import dataclass, field
from typing import ClassVar

from tilebook.core.chain import Chain
from tilebook.core.spec import Spec


@dataclass(frozen=True)
class Problem:
    primitive: ClassVar[str]  # also the name of its module in each back end
    elementwise: ClassVar[bool] = False  # a result needs only inputs of its own index
    srcs: tuple[Spec, ...]
    dst: Spec
    chain: Chain = field(default=(), kw_only=True)
    # An input may be the very same elements as the destination.
    in_place: bool = field(default=False, kw_only=True)

    @property
    def parameters(self) -> int:
        """How many numbers a call passes to the kernel."""
        return sum(step.parameters for step in self.chain)

    @property
    def reads_dst(self) -> bool:
        return self.in_place or any(step.kind == "sum" for step in self.chain)
