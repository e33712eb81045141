"""One frozen, hashable description a primitive. Building it is the validation."""

from typing import ClassVar, Protocol

from tilebook.core.spec import Spec


class Problem(Protocol):
    primitive: ClassVar[str]  # also the name of its module in each back end

    @property
    def dst(self) -> Spec: ...
