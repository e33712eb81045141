"""What a call costs, by counts that are the same on a busy machine."""

import cProfile
import tracemalloc


def peak_bytes(call):
    """The most that Python and NumPy hold at once, beyond what they held before."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def function_calls(call):
    """How many functions it enters, built-in ones and turns of a generator too."""
    with cProfile.Profile() as profile:
        call()
    return sum(entry.callcount for entry in profile.getstats())
