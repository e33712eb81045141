"""The parts of an account that all of Numba's kernels share."""

from typing import Any

from tilebook import simd
from tilebook.backends import Account, Facts
from tilebook.core.threads import get_num_threads


def account(facts: Facts, busiest: Any) -> Account:
    """`busiest` is a kernel, as `jit.compiled` returns it."""
    return Account(facts, lambda: simd.assembly(busiest))


def threads_in_words(parts: int) -> str:
    """How the pool shares out so many parts, among the threads that are set now."""
    if get_num_threads() == 1:
        return "One thread is set, and it does all the work."
    if parts == 1:
        return "The work is not shared: one thread does it all."
    threads = min(get_num_threads(), parts)
    share = "about " * (parts % threads > 0) + f"{round(parts / threads):,}"
    return (
        f"The work is cut into {parts:,} parts. Each of {threads} threads starts on "
        f"{share} of them, and then takes any that the others have not reached."
    )
