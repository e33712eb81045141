"""What a back end provides.

Each back end is a package whose `__init__` imports without its optional libraries:

    DEVICE      where the buffers that its kernels take live: "cpu" or "opencl"
    SETTING     the environment variable that its choice of kernels reads, or None
    describe()  lines for `tilebook info`; raises UnavailableError if it can't run
    allocate(size), upload(host_buffer)  make a Buffer; only where DEVICE is not "cpu".
                `allocate` zeroes the last byte, which four-bit types may only half fill
    weight_blocks(stored, source, depthwise, grouped)  how `pack_weights` blocks weights
                for it; only in the host's default back end

It has a module for each primitive, named after it, with `IMPLEMENTATIONS` in the
order to try them. `describe` has succeeded before such a module is imported.

A kernel serves `Plan.explain` and `Plan.assembly` through its `explainer`: a function
from the problem to an `Account`, which is called only when a reader asks. On Numba:

    def _account(parts, problem):
        facts = {"loops": "Each row is read twice.", "threads": threads_in_words(parts)}
        return account(facts, _kernel())  # the cfunc that does the most work

    replace(launcher(...), inner_loop="...", explainer=partial(_account, parts))

`account` and `threads_in_words` are in `numba/account.py`, and `words.py` has loops
and epilogues. On OpenCL, `launcher` makes the account from the busiest `Job`, which may
add `facts`. The reference needs none. An explainer lives as long as its plan, so it
holds no large table.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from tilebook.core.broadcast import classify_broadcast
from tilebook.problems import Problem
from tilebook.problems.binary import Binary

# Takes a buffer for each of the problem's `specs`, and the chain's parameters,
# which it rounds to f32. Each buffer is as long as its Spec says (perhaps 0 bytes). No
# input shares an element with the destination, except that if the problem is in_place
# it may be the very same elements. A kernel writes the elements and the padding of the
# results, and not a bit besides. It keeps no buffer, and several Python threads may
# call it at once.
Kernel: TypeAlias = Callable[[Sequence[Any], Sequence[float]], None]

Bound: TypeAlias = Callable[[Sequence[float]], None]

# Attention on the host. It takes the address of each buffer; a number of keys that
# rounds up to the same multiple of KEY_STEP as the problem's; and whether the strides
# between the heads of k and v are in proportion to that number.
ForAnyKeys: TypeAlias = Callable[..., None]

# A word for each topic, and sentences for a student. A line that starts with a space is
# shown as it stands, and the others are wrapped.
Facts: TypeAlias = dict[str, str]


class Account(NamedTuple):
    facts: Facts
    assembly: Callable[[], str]  # of the busiest kernel


Explainer: TypeAlias = Callable[[Problem], Account]


@dataclass(frozen=True)
class Bindable:
    """A Kernel that can do the work for one list of buffers ahead of the call. What
    `bind` returns holds addresses and not buffers: its caller keeps them alive."""

    bind: Callable[[Sequence[Any]], Bound]
    inner_loop: str = ""  # the words that a plan shows
    explainer: Explainer | None = None
    for_any_keys: ForAnyKeys | None = None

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
