"""For tensors larger than the cache: fetch sources early, and stream the result."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from tilebook.backends import Account, Bindable, Bound
from tilebook.backends.numba.caches import cache_sizes
from tilebook.backends.numba.nest.copying import Stretches
from tilebook.core.storage import CACHE_LINE, HostBuffer
from tilebook.core.threads import MAX_THREADS, get_num_threads
from tilebook.lowering.nest.panels import Panels
from tilebook.lowering.nest.tiles import Offsets, Tiling
from tilebook.problems import Problem

LARGE_BYTES = cache_sizes().last  # read plus written
_MAX_PREFETCHES = 16  # for one tile
_OPEN_LINES = 4  # that streaming stores may leave half written
_SHORTEST_STRETCH = 128  # bytes
_MOST_STAGED = 256 << 10  # bytes, which the second cache holds


def traffic(problem: Problem) -> int:
    """The bytes that a problem reads and writes. Gaps do not count."""
    return sum(spec.bytes_touched for spec in (problem.dst, *problem.srcs))


def large_from(threads: int) -> int:
    """The traffic from which it pays to stream. One core streams about as fast as it
    writes to the last cache, so it need not risk filling that. Several do not, so they
    use the cache until it is nearly full."""
    return LARGE_BYTES * (7 if threads > 1 else 6) // 8


def is_large(problem: Problem, threads: int = 1) -> bool:
    return traffic(problem) >= large_from(threads)


def by_size(problem: Problem, build: Callable[[bool], Bindable]) -> Bindable:
    """`build` takes whether the problem is large. Where that depends on the number of
    threads, each run picks its kernel."""
    alone = build(is_large(problem))
    is_empty = not problem.dst.layout.span
    if is_empty or is_large(problem) == is_large(problem, MAX_THREADS):
        return alone
    together = build(False)

    def bind(buffers: Sequence[HostBuffer]) -> Bound:
        one, several = alone.bind(buffers), together.bind(buffers)

        def run(parameters: Sequence[float]) -> None:
            (several if get_num_threads() > 1 else one)(parameters)

        return run

    def explainer(problem: Problem) -> Account:
        chosen = together if get_num_threads() > 1 else alone
        assert chosen.explainer
        return chosen.explainer(problem)

    return Bindable(bind, alone.inner_loop, explainer)


def by_alignment(build: Callable[[int], Bindable]) -> Bindable:
    """Only a call knows the result's address, so it picks among `build`'s kernels."""
    variant = cache(build)
    variant(CACHE_LINE)

    def bind(buffers: Sequence[HostBuffer]) -> Bound:
        alignment = next(n for n in (CACHE_LINE, 16, 1) if buffers[0].address % n == 0)
        return variant(alignment).bind(buffers)

    return Bindable(bind)


def can_stream(panels: Panels, row_bytes: int, alignment: int) -> bool:
    """A normal store first reads its cache line from memory, and a streaming store
    does not. But it needs a multiple of 16, and a line left half written is slow."""
    (tile, lines, _), tiles, nest = panels
    rows = np.unique(tiles[:, :1] + lines[0])
    stretches = rows[_starts_stretch(rows, row_bytes)]
    steps = [alignment, nest.origins[0], *(loop.strides[0] for loop in nest.loops)]
    if np.gcd.reduce([row_bytes, *steps, *rows]) % 16:
        return False
    overlap = (np.diff(rows) < row_bytes).any()
    if overlap and np.gcd.reduce([*steps, *rows]) % CACHE_LINE:
        return False  # a tile that steps back would write half of a finished line
    stretch_bytes = len(rows) * row_bytes // len(stretches)
    if tile.rows == 1 and stretch_bytes >= 16 * CACHE_LINE:
        return True
    whole_lines = np.gcd.reduce([stretch_bytes, *steps, *stretches]) % CACHE_LINE == 0
    return bool(whole_lines and (tile.rows <= _OPEN_LINES or row_bytes >= CACHE_LINE))


def staged(panels: Panels, row_bytes: int) -> tuple[Panels, list[int]] | None:
    """Rows too short to stream are gathered in scratch memory, where they make longer
    stretches. Returns the panels that write there, and the table for `unstage`."""
    (tile, lines, box), tiles, nest = panels
    if not tile.transposes:
        return None
    places = tiles[:, :1] + lines[0]
    rows = np.unique(places)
    is_first = _starts_stretch(rows, row_bytes)
    starts, stops = rows[is_first], rows[np.roll(is_first, -1)] + row_bytes
    length = int(stops[0] - starts[0])
    # An odd number of lines apart, the stretches do not evict each other.
    pitch = (-(-length // CACHE_LINE) | 1) * CACHE_LINE
    stretch = np.searchsorted(starts, places, "right") - 1
    moved = stretch * pitch + places - starts[stretch]
    within = moved - moved[:, :1]
    if (
        length < _SHORTEST_STRETCH
        or len(starts) * pitch > _MOST_STAGED
        or (stops - starts != length).any()
        or (within != within[0]).any()
    ):
        return None
    # Now that the result's order does not matter, the tiles follow the source's.
    tiles = np.hstack([moved[:, :1], tiles[:, 1:]])[np.argsort(tiles[:, 1])]
    tiling = Tiling(tile, (within[0], *lines[1:]), box)
    return Panels(tiling, tiles, nest), [
        *Stretches(len(starts), length, pitch),
        *starts,
    ]


def _starts_stretch(rows: Offsets, row_bytes: int) -> NDArray[np.bool_]:
    """Which of the sorted rows have a gap before them. The first one has."""
    return np.diff(rows, prepend=rows[0] - 2 * row_bytes) > row_bytes


def prefetches(
    panels: Panels, bits: tuple[int, ...]
) -> tuple[tuple[int, ...], Offsets]:
    """Share out the next panel's cache lines among this panel's tiles, in the order of
    memory. Returns the operand of each of a tile's prefetches, and their offsets."""
    (tile, lines, _), tiles, nest = panels
    operands: tuple[int, ...] = ()
    columns = [np.zeros((len(tiles), 0), np.int64)]
    for k, fetch in enumerate(tile.fetches, 1):
        starts = (tiles[:, k, None] + lines[k]).reshape(-1, 1)
        touched = starts + np.arange(0, fetch.length * bits[k] // 8, CACHE_LINE)
        wanted = np.unique(touched // CACHE_LINE) * CACHE_LINE
        each = -(-len(wanted) // len(tiles))
        moves_on = nest.loops and nest.loops[-1].strides[k]
        if (
            moves_on
            and 16 * len(wanted) >= len(tiles)
            and len(operands) + each <= _MAX_PREFETCHES
        ):
            count = each * len(tiles)
            columns.append(
                wanted[np.arange(count) * len(wanted) // count].reshape(-1, each)
            )
            operands += (k,) * each
    return operands, np.hstack(columns)
