"""A tensor without its bytes, in a form that is quick to look up."""

from dataclasses import dataclass
from functools import lru_cache

from tilebook.core.spec import Spec


@dataclass(frozen=True, eq=False)
class Kind:
    """Hashed by identity, so that a repeated call finds its kernel at C's speed."""

    spec: Spec
    device: str
    writable: bool


@lru_cache(maxsize=4096)
def kind_of(spec: Spec, device: str, writable: bool, /) -> Kind:
    """Like tensors share one Kind. If this cache drops it, a call is only slower."""
    return Kind(spec, device, writable)
