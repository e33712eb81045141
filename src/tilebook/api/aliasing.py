"""Whether writing one tensor can change another."""

import numpy as np

from tilebook.api import arrays
from tilebook.api.tensor import Tensor
from tilebook.core import dtypes


def overlap(a: Tensor, b: Tensor) -> bool:
    """Whether two tensors may share a byte. In doubt they do."""
    one, other = a._buffer, b._buffer
    if one.space is not other.space or not (one.size and other.size):
        return False
    if not -one.size < one.address - other.address < other.size:
        return False
    if same_elements(a, b):
        return True
    if a.device != "cpu" or 4 in (dtypes.bits(a.dtype), dtypes.bits(b.dtype)):
        return True
    # Two column ranges of one matrix interleave without touching, and need no copy.
    x, y = (arrays.places(t._kind.spec, t._buffer.to_host()) for t in (a, b))
    try:
        return bool(np.shares_memory(x, y, max_work=10_000))  # type: ignore[arg-type]
    except (np.exceptions.TooHardError, OverflowError):
        return True


def same_elements(a: Tensor, b: Tensor) -> bool:
    """Whether each index names the same bits in both."""
    one, other = a._buffer, b._buffer
    return (one.space is other.space and one.address == other.address) and (
        a._kind is b._kind
        or (
            (dtypes.bits(a.dtype), a._kind.spec.skip)
            == (dtypes.bits(b.dtype), b._kind.spec.skip)
            and a.layout.same_memory(b.layout)
        )
    )
