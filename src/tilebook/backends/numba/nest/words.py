"""A tile, and its use of memory, in words for a plan."""

from collections.abc import Sequence

from tilebook.backends.numba.nest.traffic import large_from, traffic
from tilebook.backends.words import operand_name
from tilebook.core.text import counted
from tilebook.core.threads import get_num_threads
from tilebook.lowering.nest.tiles import TileShape
from tilebook.problems import Problem


def tile_in_words(problem: Problem, tile: TileShape, buffers: Sequence[int]) -> str:
    lines = ["One turn of the inner loop, counted in elements:"]
    for fetch, buffer in zip(tile.fetches, buffers[1:], strict=False):
        lines.append(f"  {operand_name(problem, buffer)}: {fetch}")
    lines.append(f"  result: {tile._replace(fetches=())}")
    return "\n".join(lines)


def memory_in_words(
    problem: Problem, large: bool, prefetches: int, streamed: bool, staged: bool
) -> str:
    text = f"It reads and writes {traffic(problem):,} bytes."
    if not large:
        limit = large_from(get_num_threads()) >> 20
        return f"{text} Under {limit} MiB, that is left to the cache."
    if prefetches:
        lines = counted(prefetches, "cache line")
        text += f" Each tile prefetches {lines} of the next panel."
    if staged:
        text += " A panel is put together in scratch memory, and from there streamed."
    elif streamed:
        text += " The result is streamed, if its address is aligned for that."
    else:
        return f"{text} The stores go through the cache."
    return f"{text} A streaming store does not first read its cache line."
