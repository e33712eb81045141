"""Cut a product that fits into units, and write the driver's table."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import accumulate, chain, count
from typing import Any

import numpy as np

from tilebook.backends import Account, Bindable, Bound
from tilebook.backends.numba.grouped import block, dots, driver, values
from tilebook.backends.numba.grouped.account import grouped_account, summary
from tilebook.backends.numba.grouped.block import MOST_ROWS, TILE_ROWS, WIDTH
from tilebook.backends.numba.grouped.driver import Job, Place
from tilebook.backends.numba.grouped.fit import Fit, fit
from tilebook.backends.numba.pool import MAX_PARTS, in_turn, launcher
from tilebook.backends.numba.reduction.transfer import table_of, zero_padding
from tilebook.core import dtypes
from tilebook.core.storage import HostBuffer
from tilebook.core.threads import get_num_threads
from tilebook.lowering import Declined
from tilebook.lowering.epilogue import Assembly
from tilebook.lowering.operand import Operand
from tilebook.lowering.rows import matrix
from tilebook.lowering.rows.transfers import STAGE, Local, Transfer, local, transfer
from tilebook.problems.product import Product

THREAD_PRODUCTS = 1 << 15  # about a microsecond of reading weights from memory
PART_UNITS = 8  # each part prepares its block of a again, which these must repay
ROUND_PRODUCTS = 1 << 32  # some hundredths of a second, after which Ctrl-C is seen
_CURE = "Pack it once, with tb.pack_weights(b) and no src_dtype"


def build(problem: Product) -> Bindable:
    x = fit(problem)
    if not x.is_packed(x.b):
        raise Declined(f"b is not packed for it. {_CURE}")
    if not all(map(x.is_packed, x.tables)):
        raise Declined(
            "a table of b is not packed with a number for each column. Give them all "
            f"a block such as (32, 1). {_CURE}"
        )
    job, table = _table(problem, x)
    loops, padding = driver.loops(), zero_padding(problem)

    @cache
    def for_threads(threads: int) -> Bindable:
        parts, rounds = _parts(problem, job, threads)
        kernel = launcher(loops, table, parts, rounds=rounds, scratch=True)
        return in_turn([kernel, *padding])

    def bind(buffers: Sequence[HostBuffer]) -> Bound:
        places = [HostBuffer(None, b.address, b.size, b.writable) for b in buffers]
        bound: dict[int, Bound] = {}

        def run(parameters: Sequence[float]) -> None:
            if (kernel := bound.get(threads := get_num_threads())) is None:
                kernel = bound[threads] = for_threads(threads).bind(places)
            kernel(parameters)

        return run

    for_threads(get_num_threads())  # so that the first run compiles nothing
    return Bindable(bind, summary(job, x.form), partial(_account, job, x))


def _account(job: Job, x: Fit, problem: Any) -> Account:
    parts, _ = _parts(problem, job, get_num_threads())
    return grouped_account(problem, job, x.form, parts, _kernel(x, job.tile_rows))


def _kernel(x: Fit, rows: int) -> Any:
    return (dots if x.a_scale else values).kernel(x.form, rows)


def _parts(problem: Product, job: Job, threads: int) -> tuple[int, int]:
    """How many parts the threads share, and in how many rounds they run."""
    units, products = job.blocks * job.strips, job.rows * job.columns * job.depth
    threads = max(min(threads, units, products // THREAD_PRODUCTS), 1)
    if dtypes.bits(problem.dst.dtype) == 4:
        threads = 1  # two could write the halves of one byte
    most = min(units, MAX_PARTS) // threads
    rounds = max(min(products // (ROUND_PRODUCTS * threads), most), 1)
    each = 1 if threads == 1 else min(most // PART_UNITS // rounds, 8)
    return threads * rounds * max(each, 1), rounds


def _table(problem: Product, x: Fit) -> tuple[Job, Any]:
    tables = {table.role: _place(table, x.log(table)) for table in x.tables}
    places = [_place(x.b, 0)]
    places += (tables.get(role, Place()) for role in ("scale", "zero_point", "offset"))
    transfers = _finish(problem), *_fetches(problem, x)
    words = [table_of(each, len(problem.specs)) for each in transfers]
    head = len(Job._fields) + len(places) * len(Place._fields)
    finish, fetch, fetch_scales, *_ = accumulate(map(len, words), initial=head)
    tile_rows = TILE_ROWS if x.rows >= TILE_ROWS else 1
    job = Job(
        rows=x.rows,
        columns=x.columns,
        depth=x.depth,
        stretch=x.stretch,
        stretches=-(-x.depth // x.stretch),
        blocks=-(-x.rows // MOST_ROWS),
        strips=-(-x.columns // WIDTH),
        bits=x.form.bits,
        shift=x.form.shift,
        is_doubled=x.form.weights == "f4_e2m1",
        a_groups=x.a_scale.spec.layout.shape[-1] if x.a_scale else 0,
        a_scales_log=x.log(x.a_scale) if x.a_scale else 0,
        tile_rows=tile_rows,
        tile_kernel=_kernel(x, tile_rows).address,
        row_kernel=_kernel(x, 1).address,
        fetch=fetch,
        fetch_scales=fetch_scales,
        finish=finish,
    )
    return job, np.array([*chain(job, *places, *words)], np.int64)


def _place(x: Operand, log: int) -> Place:
    bits, stride = dtypes.bits(x.spec.dtype), x.spec.layout.strides[1]
    return Place(x.buffer, x.origin * bits // 8, stride * bits // 8, log)


def _fetches(problem: Product, x: Fit) -> list[Transfer]:
    """To scratch memory: a's values, or else its bytes and its scales."""
    shape = x.a.spec.layout.shape
    if not x.a_scale:
        line = Assembly(problem, local(STAGE, "f32"), x.a)
        line.dequantize()
        return [_transfer(line, shape, Local(block.ELEMENTS, block.PITCH, 1))]
    stored = Assembly(problem, local(STAGE, "s8"), x.a)
    one_each = x.a_scale._replace(block=(*x.a_scale.block[:-1], 1))
    scales = Assembly(problem, local(STAGE, "f32"), one_each)
    grid = *shape[:-1], one_each.spec.layout.shape[-1]
    return [
        _transfer(stored, shape, Local(block.ELEMENTS, 4 * block.PITCH, 1)),
        _transfer(scales, grid, Local(block.GIVEN_SCALES, block.SCALE_PITCH, 1)),
    ]


def _finish(problem: Product) -> Transfer:
    """From a strip's totals, through the epilogue, to the result."""
    line = Assembly(problem, Operand.of(problem, 0), local(STAGE, "f32"))
    line.run(problem.chain, count(3))
    line.quantize()
    return _transfer(line, problem.dst.layout.shape, Local(block.TOTALS, WIDTH, 1))


def _transfer(line: Assembly, shape: Sequence[int], stage: Local) -> Transfer:
    """The last axis has the elements, and the others count the rows."""
    parts = [matrix.Part(axis, size) for axis, size in enumerate(shape)]
    digits = {x.axis: matrix.digits_of(line.operands, x.axis, shape) for x in parts}
    rows = matrix.dims(parts[-2::-1], digits, len(line.operands))
    elements = matrix.dims(parts[-1:], digits, len(line.operands))
    return transfer(line, rows, elements, {STAGE: stage}, along=True)
