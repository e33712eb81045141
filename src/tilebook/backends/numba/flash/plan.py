"""Choose the step, cut the work into units, and write the driver's table."""

import struct
from array import array
from collections.abc import Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tilebook.backends import Account, Bindable, Bound, ForAnyKeys
from tilebook.backends.numba.account import account, threads_in_words
from tilebook.backends.numba.flash import across, along, convert, driver
from tilebook.backends.numba.flash.block import LANES, MOST_KEYS, MOST_ROWS
from tilebook.backends.numba.pool import MAX_PARTS, direct_launcher, in_turn
from tilebook.core.storage import HostBuffer
from tilebook.core.text import counted
from tilebook.lowering import attention as lowering
from tilebook.lowering.attention import NAMES, OUT, Access, K, V
from tilebook.problems.attention import KEY_STEP, Attention

FEW_ROWS = MOST_ROWS // 4  # up to here, lanes along the features are quicker
ENOUGH_UNITS = 64  # for a machine's threads, whose number must not change a result
FEW_BLOCKS = 8  # with more, their partial results would outgrow a cache
SLICE_KEYS = 8 * MOST_KEYS  # at least: a slice must outweigh its merging
HALVED_KEYS = 3 * KEY_STEP  # from here on, halves pay if they even out an odd head
PART_PRODUCTS = 1 << 16  # some microseconds of work
ROUND_PRODUCTS = 1 << 33  # some hundredths of a second, after which Ctrl-C is seen


class Cut(NamedTuple):
    heads: int  # of k and v, in the whole batch
    rows: int  # of a head: each query of each member
    blocks: int  # of those rows
    slices: int  # of a head's keys
    parts: int
    rounds: int

    @property
    def together(self) -> int:
        """How many rows the step along the features takes at once; 0 for the other."""
        if self.rows > FEW_ROWS:
            return 0
        return max(n for n in range(1, along.MOST_TOGETHER + 1) if self.rows % n == 0)


def _cut(problem: Attention, heads: int) -> Cut:
    rows, keys = (
        problem.queries * problem.sharing,
        -(-problem.keys // KEY_STEP) * KEY_STEP,
    )
    blocks = -(-rows // MOST_ROWS)
    wanted = ENOUGH_UNITS // (heads * blocks) if blocks <= FEW_BLOCKS else 1
    slices = max(min(keys // SLICE_KEYS, wanted), 1)
    if heads * blocks * slices % 2 and slices < wanted and keys >= HALVED_KEYS:
        slices += 1  # two threads cannot share three units
    units = heads * blocks * slices
    products = heads * rows * keys * (problem.features + problem.width)
    parts = max(min(units, products // PART_PRODUCTS, MAX_PARTS), 1)
    rounds = max(min(products // ROUND_PRODUCTS, parts // ENOUGH_UNITS), 1)
    return Cut(heads, rows, blocks, slices, parts, rounds)


def flash(problem: Attention) -> Bindable:
    lowering.decline_obstacles(problem)
    if 0 in problem.dst.layout.shape:
        return in_turn([])
    extents = lowering.outer_extents(problem)
    cut, specs = _cut(problem, prod(extents)), (problem.dst, *problem.srcs)
    types = tuple(map(lowering.type_of, specs))
    step, staged, operands = _operands(types, cut.together, *lowering.accesses(problem))
    numbers = [problem.queries, problem.keys, problem.features, problem.width]
    numbers += problem.sharing, problem.causal, step.address
    numbers += cut.heads, cut.blocks, cut.slices
    numbers += len(problem.specs), len(extents), *extents
    header = struct.pack(f"f4x{len(numbers)}q", problem.scale, *numbers)
    run = _launcher(header + operands, cut, len(problem.specs), problem.width)
    lanes = "along the features" if cut.together else "across the queries"
    return Bindable(
        partial(_bind, run, problem.keys),
        f"lanes {lanes}",
        partial(_account, cut, staged, step),
        for_any_keys=run,
    )


def _launcher(table: bytes, cut: Cut, buffers: int, width: int) -> ForAnyKeys:
    words, count = np.frombuffer(table, np.int64), buffers + 2 + (cut.slices > 1)
    attend = direct_launcher(driver.attend(), words, cut.parts, count, cut.rounds)
    if cut.slices == 1:
        return attend
    pitch = -(-width // LANES) * LANES + driver.STATISTICS
    floats = cut.slices * min(cut.rows, MOST_ROWS) * pitch
    size, zero = (
        cut.heads * cut.blocks * (driver.COUNT_BYTES + 4 * floats),
        array("b", [0]),
    )

    def run(*frame: int) -> None:
        partials = zero * size
        attend(*frame, partials.buffer_info()[0])

    return run


def _bind(run: ForAnyKeys, keys: int, buffers: Sequence[HostBuffer]) -> Bound:
    frame = [*(buffer.address for buffer in buffers), keys, False]
    return lambda parameters: run(*frame)


@lru_cache(maxsize=256)  # none of this changes while a cache grows
def _operands(
    types: tuple[str, ...], together: int, *accesses: Access
) -> tuple[Any, tuple[int, ...], bytes]:
    """The step, which of K and V it cannot read in place, and the operands' words."""
    readable = lowering.FLOATS if together else ("f32",)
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
    step = along.step(*read, together) if together else across.step()
    return step, staged, np.array(words, np.int64).tobytes()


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
    if cut.together:
        tile = (
            f"The queries are few, so {LANES} lanes run along the features. Each key "
            f"and value is loaded once for {counted(cut.together, 'row')}."
        )
    copies = "Keys and values are read where they lie."
    if staged:
        names = " and ".join(NAMES[operand] for operand in staged)
        copies = f"Each block of {names} is first widened to f32, in scratch memory."
    facts = {"loops": loops, "blocks": blocks, "tile": tile, "copies": copies}
    return account(facts | {"threads": threads_in_words(cut.parts)}, step)
