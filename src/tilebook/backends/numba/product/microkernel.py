"""The micro-kernel: sum a batch of products into a tile of registers, then finish it.

This code runs while a kernel is compiled. A Python loop is unrolled, and `loop` emits
one that runs.
"""

from functools import cache
from itertools import product
from typing import Any

from numba import types

from tilebook.backends.numba.epilogue.stages import run_epilogue
from tilebook.backends.numba.intrinsics import constant, emitted, loop, records
from tilebook.backends.numba.jit import WORDS, Words, compiled
from tilebook.backends.numba.pool import KERNEL
from tilebook.backends.numba.product import amx
from tilebook.backends.numba.product.dots import DOTS, portable
from tilebook.backends.numba.product.operands import Operands, strip_words
from tilebook.backends.numba.product.unpack import load_columns, rows_of_b
from tilebook.lowering.product import micro as head
from tilebook.lowering.product.micro import Micro
from tilebook.simd._emit import vec
from tilebook.simd._emit.llvm import F32, I32, I64, prefetch
from tilebook.simd._emit.vec import Variable, Vec

NEXT_TILE = 6 << 10  # bytes: past the pixels that a depthwise tile reads itself

sweep: Any = None  # each variant of `_kernel` is compiled with its own


class Tile:
    """Sums in registers: for each row, the vectors of one strip after another."""

    def __init__(self, builder: Any, micro: Micro, floats: bool = False) -> None:
        element = F32 if floats or micro.dot.a in ("f32", "bf16") else I32
        self.micro, self.per_strip = micro, -(-micro.width // micro.dot.lanes)
        first = vec.zeros(builder, 32, micro.dot.lanes).cast("bitcast", element)
        self.rows = [
            [Variable(first) for _ in range(micro.strips * self.per_strip)]
            for _ in range(micro.rows)
        ]

    def _vectors(self, row: int, strip: int) -> list[Variable]:
        return self.rows[row][strip * self.per_strip :][: self.per_strip]

    def get(self, row: int, strip: int) -> Vec:
        whole = vec.join([x.get() for x in self._vectors(row, strip)])
        return whole.pick(range(self.micro.width))

    def set(self, row: int, strip: int, values: Vec) -> None:
        parts = in_registers(values, self.micro)
        for variable, part in zip(self._vectors(row, strip), parts, strict=True):
            variable.set(part)


def multiply(x: Operands, sums: Tile) -> None:
    """One entry of the batch: for each k, a row of b meets each row's element of a."""
    builder, micro, dot = x.builder, x.micro, x.micro.dot
    a_rows = [x.address(0, row=row) for row in range(micro.rows)]
    tiles = [sums, *(Tile(builder, micro) for _ in range(micro.ways - 1))]
    with loop(builder, constant(builder, x.entry, 0), micro.lanes_a_turn) as k:
        for lane, strips in enumerate(rows_of_b(x, k)):
            b_row = [part for strip in strips for part in in_registers(strip, micro)]
            a_at = builder.mul(builder.add(k, I64(lane)), I64(4))
            for a_row, row in zip(a_rows, tiles[lane % micro.ways].rows, strict=True):
                a = vec.load(builder, builder.add(a_row, a_at), 32, 1)
                a = a.pick([0] * dot.lanes)
                for total, b in zip(row, b_row, strict=True):
                    total.set(DOTS[dot.instruction](dot, total.get(), a, b))
    for tile, cell in product(tiles[1:], micro.cells):
        sums.set(*cell, sums.get(*cell) + tile.get(*cell))


def multiply_channels(x: Operands, sums: Tile) -> None:
    """Depthwise: an entry is one tap, and every lane has an element of a of its own."""
    for cell in x.micro.cells:
        if x.micro.prefetch:
            prefetch(x.builder, x.builder.add(x.address(0, *cell), I64(NEXT_TILE)))
        a = x.words(0, *cell)
        if x.micro.factors[0].type != x.micro.dot.a:  # bytes, read where they lie
            a = x.numbers("a", *cell).cast("bitcast", I32)
        b = x.words(1, *cell)
        sums.set(*cell, portable(x.micro.dot, sums.get(*cell), a, b))


def multiply_along_k(x: Operands, sums: Tile) -> None:
    """For a b that has its k side by side, and is used too little to be transposed:
    every sum has a register of its own, whose lanes are added up at the end."""
    builder, micro, lanes = x.builder, x.micro, x.micro.step
    zero = vec.zeros(builder, 32, lanes).cast("bitcast", F32)
    tile = [[Variable(zero) for _ in range(micro.width)] for _ in range(micro.rows)]
    with loop(builder, constant(builder, x.entry, 0), lanes) as k:
        a_at = builder.mul(k, I64(4))
        starts = (builder.add(x.address(0, row), a_at) for row in range(micro.rows))
        a_rows = [
            vec.load(builder, at, 32, lanes).cast("bitcast", F32) for at in starts
        ]
        for column, b in enumerate(load_columns(x, k)):
            for a, row in zip(a_rows, tile, strict=True):
                row[column].set(a.mul_add(b, row[column].get()))
    for number, row in enumerate(tile):
        v = vec.join([total.get() for total in row])
        while v.lanes > micro.width:
            v = v.pick(range(0, v.lanes, 2)) + v.pick(range(1, v.lanes, 2))
        sums.set(number, 0, sums.get(number, 0) + v)


ENTRIES = {"columns": multiply, "channels": multiply_channels, "k": multiply_along_k}


def in_registers(values: Vec, micro: Micro) -> list[Vec]:
    """A strip cut into whole registers. Lanes past a last column are zero."""
    lanes = micro.dot.lanes
    return [
        values.pick(min(first + k, values.lanes) for k in range(lanes))
        for first in range(0, values.lanes, lanes)
    ]


def sum_batch(x: Operands) -> Tile:
    """The tile's sums over the whole batch."""
    micro = x.micro
    one_entry = ENTRIES[micro.lanes]
    totals = Tile(x.builder, micro, floats=micro.in_groups)
    if not micro.factors:
        return totals
    if not micro.in_groups:
        with x.batch():
            one_entry(x, totals)
        return totals
    # Scales that change along K: each entry has a sum of its own, which is scaled.
    for cell in micro.cells:
        zero = totals.get(*cell).like(-0.0 if micro.dot.sum == "s32" else 0.0)
        totals.set(*cell, x.numbers("old", *cell) if "old" in x.roles else zero)
    with x.batch():
        one_entry(x, sums := Tile(x.builder, micro))
        for cell in micro.cells:
            value = sums.get(*cell)
            value = value if value.is_float else value.cast("sitofp", F32)
            for role in ("a_scale", "b_scale"):
                value = value * x.numbers(role, *cell) if role in x.roles else value
            totals.set(*cell, totals.get(*cell) + value)
    return totals


def finish(x: Operands, row: int, strip: int, total: Vec) -> None:
    """One strip of one row, from its sum through the epilogue to memory."""
    builder, micro, kind = x.builder, x.micro, x.micro.epilogue.sources[0]
    if kind == "s32" and total.is_float:
        total = total.cast("fptosi", I32)
    if "column_sums" in x.roles:  # sum((a - z) * b) is sum(a * b) - z * sum(b)
        z = total.like(micro.shift)
        if "a_zero_point" in x.roles:
            z += x.numbers("a_zero_point", row, strip, kind)
        total -= z * x.numbers("column_sums", 0, strip, kind)
    if "old" in x.roles and not micro.in_groups:
        total += x.numbers("old", row, strip, kind)
    dst = x.roles["dst"]
    sources = [x.words(k, row, strip) for k in range(dst + 1, len(x.reads))]
    parameters = builder.gep(x.frame, [constant(builder, x.frame, head.PARAMETERS)])
    words = run_epilogue(
        [total.cast("bitcast", I32), *sources], micro.epilogue, parameters
    )
    vec.store(words, x.address(dst, row, strip), micro.epilogue.bits[0])


def emit_sweep(builder: Any, frame: Any, micro: Micro) -> None:
    """Each tile of rows meets every strip of b, while its a is in the first cache."""
    rows, strips = (
        builder.inttoptr(constant(builder, frame, at), I64.as_pointer())
        for at in (head.ROWS, head.STRIPS)
    )
    row_words = len(micro.factors + micro.results)
    with (
        records(builder, rows, micro.rows * row_words) as down,
        records(builder, strips, micro.strips * strip_words(micro)) as along,
    ):
        x = Operands(builder, micro, frame, down, along)
        if micro.dot.steps > 1 and micro.factors:
            amx.emit_tile(x, finish)
        else:
            totals = sum_batch(x)
            for cell in micro.cells:
                finish(x, *cell, totals.get(*cell))


def _kernel(frame: Words, first: int, stop: int, parts: int, scratch: int) -> None:
    sweep(frame)


@cache
def micro_kernel(micro: Micro) -> Any:
    """Compile a micro-kernel, or load it from the disk."""

    @emitted(types.void, WORDS)
    def emit(builder: Any, frame: Any) -> None:
        with amx.configured(builder, micro):
            emit_sweep(builder, frame, micro)

    return compiled(_kernel, *KERNEL, variant=micro, sweep=emit)
