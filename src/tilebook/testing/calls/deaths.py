"""Why a kernel crashed at a fence, and the smallest shape at which it dies."""

from collections.abc import Callable
from itertools import product
from math import prod
from typing import TypeVar

from tilebook.testing.calls.outcome import Breach

Sizes = tuple[int, ...]
_T = TypeVar("_T")


def at_fence(buffer: str, side: str, unguarded: Breach | None) -> Breach:
    """The cause of a crash that needs one fence. `unguarded` is what became of the
    same call, at the same alignment, when that memory could be used."""
    if unguarded is None:
        place = "past the end" if side == "end" else "before the start"
        return Breach(
            "stray read",
            f"It reads {place} of {buffer}, and crashes if that memory is not its own. "
            "Mask the loads at the edge, or copy the edge first.",
        )
    if unguarded.cause == "crash" and side == "end":
        return Breach(
            "unaligned access",
            f"It crashes unless {buffer} is aligned. Use unaligned loads and stores, "
            "or pass the bytes that it needs as align.",
        )
    return unguarded


def smallest_death(
    dies_at: Callable[[Sizes], _T | None], shape: Sizes, steps: Sizes, patient: bool
) -> _T | None:
    """Each death costs a new process, and a call that survives costs little. So sizes
    are tried from below. Without `patient`, the first death ends the search."""
    tiny = product(*((step, 2 * step) for step in steps))
    for sizes in sorted(tiny, key=prod):
        if prod(sizes) < prod(shape) and (death := dies_at(sizes)):
            return death
    smallest = None
    for axis, step in enumerate(steps):
        counts = sorted(
            {*range(1, 18), *(2**n + i for n in range(5, 13) for i in (0, 1))}
        )
        for size in (count * step for count in counts if count * step < shape[axis]):
            sizes = (*shape[:axis], size, *shape[axis + 1 :])
            if death := dies_at(sizes):
                smallest, shape = death, sizes
                break
        if smallest and not patient:
            break
    return smallest
