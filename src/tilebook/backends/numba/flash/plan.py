"""Choose the step, cut the work into units, and write the driver's table."""

import struct
from collections.abc import Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tilebook.backends import Account, Bindable, Bound
from tilebook.backends.numba.account import account, threads_in_words
from tilebook.backends.numba.flash import across, along, convert, driver
from tilebook.backends.numba.flash.block import LANES, MOST_KEYS, MOST_ROWS
from tilebook.backends.numba.pool import MAX_PARTS, in_turn, launcher
from tilebook.core.storage import HostBuffer
from tilebook.core.text import counted
from tilebook.lowering import attention as lowering
from tilebook.lowering.attention import NAMES, OUT, Access, K, V
from tilebook.problems.attention import Attention

FEW_ROWS = MOST_ROWS // 4  # up to here, lanes along the features are quicker
ENOUGH_UNITS = 64  # for a machine's threads, whose number must not change a result
FEW_BLOCKS = 8  # with more, their partial results would outgrow a cache
SLICE_KEYS = 8 * MOST_KEYS  # at least: a slice must outweigh its merging
PART_PRODUCTS = 1 << 16  # some microseconds of work
ROUND_PRODUCTS = 1 << 33  # some hundredths of a second, after which Ctrl-C is seen


class Cut(NamedTuple):
    heads: int  # of k and v, in the whole batch
    rows: int  # of a head: each query of each member
    blocks: int  # of those rows
    slices: int  # of a head's keys
    slice: int  # its keys
    parts: int
    rounds: int

    @property
    def is_along(self) -> bool:
        return self.rows <= FEW_ROWS


def _cut(problem: Attention, heads: int) -> Cut:
    rows, keys = problem.queries * problem.sharing, problem.keys
    blocks = -(-rows // MOST_ROWS)
    wanted = ENOUGH_UNITS // (heads * blocks) if blocks <= FEW_BLOCKS else 1
    slices = max(min(keys // SLICE_KEYS, wanted), 1)
    slice = -(-keys // (slices * MOST_KEYS)) * MOST_KEYS
    units = heads * blocks * slices
    products = heads * rows * keys * (problem.features + problem.width)
    parts = max(min(units, products // PART_PRODUCTS, MAX_PARTS), 1)
    rounds = max(min(products // ROUND_PRODUCTS, parts // ENOUGH_UNITS), 1)
    return Cut(heads, rows, blocks, slices, slice, parts, rounds)


def flash(problem: Attention) -> Bindable:
    lowering.decline_obstacles(problem)
    if 0 in problem.dst.layout.shape:
        return in_turn([])
    extents = lowering.outer_extents(problem)
    cut, specs = _cut(problem, prod(extents)), (problem.dst, *problem.srcs)
    types = tuple(map(lowering.type_of, specs))
    step, staged, operands = _operands(types, cut.is_along, *lowering.accesses(problem))
    sizes = problem.queries, problem.keys, problem.features, problem.width
    numbers = [*sizes, problem.sharing, problem.causal, step.address]
    numbers += cut.heads, cut.blocks, cut.slices, cut.slice
    numbers += 1 + len(problem.specs), len(extents), *extents
    header = struct.pack(f"f4x{len(numbers)}q", problem.scale, *numbers)
    words = np.frombuffer(header + operands, np.int64)

    kernel = launcher(
        driver.attend(), words, cut.parts, rounds=cut.rounds, scratch=True
    )
    bind = kernel.bind
    if cut.slices > 1:
        pitch = -(-problem.width // LANES) * LANES + driver.STATISTICS
        size = (
            4 * cut.heads * cut.blocks * cut.slices * min(cut.rows, MOST_ROWS) * pitch
        )
        merge = launcher(driver.merge(), words, 1, scratch=True)
        bind = partial(_bind_with_partials, kernel, merge, size)
    lanes = "along the features" if cut.is_along else "across the queries"
    return Bindable(bind, f"lanes {lanes}", partial(_account, cut, staged, step))


@lru_cache(maxsize=256)  # none of this changes while a cache grows
def _operands(
    types: tuple[str, ...], is_along: bool, *accesses: Access
) -> tuple[Any, tuple[int, ...], bytes]:
    """The step, which of K and V it cannot read in place, and the operands' words."""
    readable = lowering.FLOATS if is_along else ("f32",)
    staged = tuple(x for x in (K, V) if types[x] not in readable)
    words: list[int] = []
    for operand, access in enumerate(accesses):
        item, code = 4 * bool(access.buffer), 0  # of scales, or of nothing
        if operand < len(types):
            item = np.dtype(convert.STORED[types[operand]]).itemsize
            if operand == OUT:
                code = convert.storer(types[operand]).address
            elif operand in staged or operand not in (K, V):
                code = convert.fetcher(types[operand]).address
        words += *access[:-1], item, code, *access.outer
    read = ("f32" if x in staged else types[x] for x in (K, V))
    step = along.step(*read) if is_along else across.step()
    return step, staged, np.array(words, np.int64).tobytes()


def _bind_with_partials(
    attend: Bindable, merge: Bindable, size: int, buffers: Sequence[HostBuffer]
) -> Bound:
    # Like any Bound, this keeps no tensor alive.
    places = [HostBuffer(None, x.address, x.size, x.writable) for x in buffers]

    def run(parameters: Sequence[float]) -> None:
        with_partials = [*places, HostBuffer.allocate(size)]
        attend(with_partials, parameters)
        merge(with_partials, parameters)

    return run


def _account(cut: Cut, staged: Sequence[int], step: Any, problem: Any) -> Account:
    loops = (
        f"For each of {counted(cut.heads, 'head')} of k and v, "
        f"{counted(cut.rows, 'query row')} meet {counted(problem.keys, 'key')}. "
        "An online softmax joins the blocks, so only one block's scores are stored."
    )
    blocks = f"A block is up to {min(cut.rows, MOST_ROWS)} rows by {MOST_KEYS} keys."
    if problem.causal:
        blocks += " Those that come after all of their queries are skipped."
    if cut.slices > 1:
        blocks += (
            f" So that threads can share a head, its keys are {cut.slices} slices."
        )
    tile = f"{across.TILE_LINES} vectors of {MOST_ROWS} lanes. Each lane is a query."
    if cut.is_along:
        tile = f"The queries are few, so {LANES} lanes run along the features."
    copies = "Keys and values are read where they lie."
    if staged:
        names = " and ".join(NAMES[operand] for operand in staged)
        copies = f"Each block of {names} is first widened to f32, in scratch memory."
    facts = {"loops": loops, "blocks": blocks, "tile": tile, "copies": copies}
    return account(facts | {"threads": threads_in_words(cut.parts)}, step)
