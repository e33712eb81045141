"""What a back end provides.

Each back end is a package whose `__init__` imports without its optional libraries:

    DEVICE      where the buffers that its kernels take live: "cpu" or "opencl"
    SETTING     the environment variable that its choice of kernels reads, or None
    describe()  lines for `tilebook info`; raises UnavailableError if it can't run
    allocate(size), upload(host_buffer)  make a Buffer; only where DEVICE is not "cpu".
                `allocate` zeroes the last byte, which four-bit types may only half fill
    weight_blocks(stored, source, lanewise)  how `pack_weights` blocks weights for it;
                only in the host's default back end

It has a module for each primitive, named after it, with `IMPLEMENTATIONS` in the
order to try them. `describe` has succeeded before such a module is imported.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from tilebook.core.broadcast import classify_broadcast
from tilebook.problems.binary import Binary

# Takes a buffer for each of the problem's `specs`, and the chain's parameters,
# which it rounds to f32. Each buffer is as long as its Spec says (perhaps 0 bytes). No
# input shares an element with the destination, except that if the problem is in_place
# it may be the very same elements. A kernel writes the elements and the padding of the
# results, and not a bit besides. It keeps no buffer, and several Python threads may
# call it at once.
Kernel: TypeAlias = Callable[[Sequence[Any], Sequence[float]], None]

Bound: TypeAlias = Callable[[Sequence[float]], None]


@dataclass(frozen=True)
class Bindable:
    """A Kernel that can do the work for one list of buffers ahead of the call. What
    `bind` returns holds addresses and not buffers: its caller keeps them alive."""

    bind: Callable[[Sequence[Any]], Bound]
    inner_loop: str = ""  # the words that a plan shows

    def __call__(self, buffers: Sequence[Any], parameters: Sequence[float]) -> None:
        self.bind(buffers)(parameters)


@dataclass
class Tally:
    bytes: int = 0


# A back end adds each table that a kernel keeps, so that the plan cache has a bound.
kept = Tally()


class Implementation(NamedTuple):
    name: str | Callable[[Any], str]  # or a function of the problem
    build: Callable[[Any], Kernel]  # from a problem; raises Declined with the reason


def by_strategy(problem: Binary) -> str:
    """Binary's fast path goes by the broadcast strategy, whose mask gives the operand
    its zero strides, which decide how the inner loop loads it."""
    return classify_broadcast(problem.dst.layout, problem.broadcast).value
