"""How many threads the Numba back end may use."""

import os
from functools import cache

from tilebook.core.arguments import integer

MAX_THREADS = 256

_chosen: int | None = None


def get_num_threads() -> int:
    """The most threads that one call on the Numba back end uses.

    It is what :func:`set_num_threads` set, else ``TILEBOOK_NUM_THREADS``, else the
    number of cores that this process may run on.
    """
    return _chosen or _default()


def set_num_threads(n: int) -> None:
    """Use at most `n` threads, from 1 to 256, in all later calls and plans.

    Results do not depend on the number. Small tensors always stay on one thread.

    >>> before = get_num_threads()
    >>> set_num_threads(1)
    >>> get_num_threads()
    1
    >>> set_num_threads(before)
    """
    global _chosen
    n = integer(n, "n")
    if not 1 <= n <= MAX_THREADS:
        raise ValueError(f"n={n} is not a number of threads. Pass 1 to {MAX_THREADS}.")
    _chosen = n


@cache
def _default() -> int:
    if text := os.environ.get("TILEBOOK_NUM_THREADS", "").strip():
        if not (text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
            raise ValueError(
                f"TILEBOOK_NUM_THREADS={text!r} is not a number of threads. "
                f"Set it to 1 to {MAX_THREADS}, or unset it to use every core."
            )
        return int(text)
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), MAX_THREADS)
    return min(os.cpu_count() or 1, MAX_THREADS)
