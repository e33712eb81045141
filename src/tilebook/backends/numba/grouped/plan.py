"""Decide whether the kernel can take a product, and write the driver's table."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from math import prod

import numpy as np

from tilebook.backends import Bindable
from tilebook.backends.numba.grouped import block, driver
from tilebook.backends.numba.grouped.account import grouped_account, summary
from tilebook.backends.numba.grouped.block import MOST_ROWS, TILE_ROWS, WIDTH
from tilebook.backends.numba.grouped.driver import Job, Place
from tilebook.backends.numba.grouped.kernel import Form, kernel
from tilebook.backends.numba.grouped.widening import DOT_BYTES, SHIFTS
from tilebook.backends.numba.pool import MAX_PARTS, in_turn, launcher
from tilebook.backends.numba.reduction.transfer import table_of, zero_padding
from tilebook.core import dtypes
from tilebook.lowering import Declined, Unrelated
from tilebook.lowering.epilogue import Assembly
from tilebook.lowering.operand import Operand
from tilebook.lowering.rows import matrix
from tilebook.lowering.rows.transfers import STAGE, Local, Transfer, local, transfer
from tilebook.problems.product import Product, group_sizes

PART_PRODUCTS = 1 << 15
ROUND_PRODUCTS = 1 << 34  # some hundredths of a second, after which Ctrl-C is seen


def build(problem: Product) -> Bindable:
    if not problem.grouped or min(group_sizes(*problem.srcs[:2])) < block.PIECE:
        raise Unrelated
    a, b = Operand.of(problem, 1), Operand.of(problem, 2)
    a_tables, tables = Operand.tables(problem, 1), Operand.tables(problem, 2)
    if a.type != "s8" or len(a_tables) != 1:
        raise Declined(
            'a is not s8 with scales alone. Make it with quantize(x, "s8", '
            "block=(1, 32))"
        )
    if (
        b.type not in SHIFTS[DOT_BYTES]
        or not tables
        or not all(dtypes.integer_range(x.type) for x in tables[1:])
    ):
        raise Declined("b is not 4 or 8 bits with scales. Make it with quantize")
    if len(b.spec.layout.shape) != 2 or not problem.dst.layout.span:
        raise Declined("b is not one matrix. Multiply by each of them in turn")
    depth, columns = b.spec.layout.shape
    groups = [_group(a_tables[0], -1, depth), *(_group(x, -2, depth) for x in tables)]
    stretch = min(groups)
    if stretch % block.PIECE or depth > block.MOST_DEPTH:
        raise Declined("its groups are no multiple of 16. Use groups of 32")
    a_log, *logs = (_log(group, stretch, depth) for group in groups)
    bits = dtypes.bits(b.spec.dtype)
    places = [_place(b, 32 // bits, 0), *map(_place, tables, [1, 1, 1], logs)]
    places += [Place()] * (4 - len(places))
    form = Form(DOT_BYTES, b.type, *(x.type for x in tables))

    rows = prod(problem.dst.layout.shape[:-1])
    tiles = -(-rows // TILE_ROWS)
    block_rows = -(-tiles // -(-rows // MOST_ROWS)) * TILE_ROWS
    blocks, strips = -(-rows // block_rows), -(-columns // WIDTH)
    tile = kernel(form, TILE_ROWS).address if rows >= TILE_ROWS else 0
    single = kernel(form, 1).address
    a_groups = -(-depth // groups[0])
    scale_block = (*a_tables[0].block[:-1], 1 if a_groups > 1 else None)
    transfers = [
        _fetch(problem, a, a.spec.layout.shape, "s8", block.BYTES, block.PITCH),
        _fetch(
            problem,
            a_tables[0]._replace(block=scale_block),
            (*a.spec.layout.shape[:-1], a_groups),
            "f32",
            block.GIVEN_SCALES,
            block.SCALE_PITCH,
        ),
        _finish(problem),
    ]
    words = [table_of(x, len(problem.specs)) for x in transfers]
    head = len(Job._fields) + len(places) * len(Place._fields)
    starts = accumulate(map(len, words[:-1]), initial=head)
    job = Job(
        *(rows, columns, depth, stretch, -(-depth // stretch), block_rows, blocks),
        *(strips, bits, SHIFTS[DOT_BYTES][b.type], a_groups, a_log, tile, single),
        *starts,
    )
    table = np.array([x for part in (job, *places, *words) for x in part], np.int64)
    products = rows * columns * depth
    most = 8 if rows > 1 else 16
    parts = max(min(blocks * strips, products // PART_PRODUCTS, most), 1)
    rounds = min(max(products // ROUND_PRODUCTS, 1), blocks * strips, MAX_PARTS // most)
    if dtypes.bits(problem.dst.dtype) == 4:
        parts = 1  # two threads could write the halves of one byte
    run = launcher(driver.loops(), table, parts * rounds, rounds=rounds, scratch=True)
    explainer = partial(grouped_account, job, form, parts)
    whole = in_turn([run, *zero_padding(problem)])
    return Bindable(whole.bind, summary(job, form), explainer)


def _group(table: Operand, axis: int, depth: int) -> int:
    """How many k share a number of the table."""
    return min(table.block[axis] or depth, depth)


def _log(group: int, stretch: int, depth: int) -> int:
    if group == depth:
        return depth.bit_length()
    if group != stretch << (log := (group // stretch).bit_length() - 1):
        raise Declined(
            f"groups of {group} and of {stretch} along K do not fit each other. Use "
            "one size for both"
        )
    return log


def _place(x: Operand, together: int, log: int) -> Place:
    layout, bits = x.spec.layout, dtypes.bits(x.spec.dtype)
    blocks = ((1, WIDTH), (0, together))[: 1 + (together > 1)]
    is_dense = layout.strides[0] == WIDTH * together or layout.shape[0] <= together
    if layout.inner_blocks != blocks or not is_dense or x.block[1:] not in ((), (1,)):
        raise Declined("b is not packed for it. Call pack_weights once")
    return Place(x.buffer, x.origin * bits // 8, layout.strides[1] * bits // 8, log)


def _fetch(
    problem: Product, x: Operand, shape: Sequence[int], to: str, start: int, pitch: int
) -> Transfer:
    line = Assembly(problem, local(STAGE, to), x)
    return _transfer(line, shape, Local(start, pitch, 1))


def _finish(problem: Product) -> Transfer:
    line = Assembly(problem, Operand.of(problem, 0), local(STAGE, "f32"))
    line.run(problem.chain, iter(range(3, 1 + len(problem.srcs))))
    line.quantize()
    return _transfer(line, problem.dst.layout.shape, Local(block.RESULTS, WIDTH, 1))


def _transfer(line: Assembly, shape: Sequence[int], stage: Local) -> Transfer:
    """The last axis has the elements, and the others count the rows."""
    parts = [matrix.Part(axis, size) for axis, size in enumerate(shape)]
    digits = {x.axis: matrix.digits_of(line.operands, x.axis, shape) for x in parts}
    rows = matrix.dims(parts[-2::-1], digits, len(line.operands))
    elements = matrix.dims(parts[-1:], digits, len(line.operands))
    return transfer(line, rows, elements, {STAGE: stage}, along=True)
