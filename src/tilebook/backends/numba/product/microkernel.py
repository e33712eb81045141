"""The micro-kernel: sum some runs of products into a tile of registers, then finish it.

This code runs while a kernel is compiled. A Python loop is unrolled, and `loop` emits
one that runs. One source then serves every instruction and every shape of tile, and
the epilogue works on the sums while they are still in their registers.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from itertools import chain, pairwise, product
from typing import Any

import numba

from tilebook.backends.numba.intrinsics import emitted_kernel, loop, opaque
from tilebook.backends.numba.product import amx, finish
from tilebook.backends.numba.product.dots import DOTS
from tilebook.backends.numba.product.operands import Operands, Tile
from tilebook.backends.numba.product.streams import smaller
from tilebook.backends.numba.product.unpack import load_columns, rows_of_b
from tilebook.core import dtypes
from tilebook.lowering.product.micro import Micro
from tilebook.simd._emit import convert, vec
from tilebook.simd._emit.llvm import F32, I32, I64, prefetch
from tilebook.simd._emit.vec import Variable, Vec


class Sums:
    """A tile's registers: for each row, the vectors of one strip after another."""

    def __init__(self, builder: Any, micro: Micro, kind: str) -> None:
        self.micro, self.per_strip = micro, -(-micro.width // micro.dot.lanes)
        zeros = vec.zeros(builder, 32, micro.dot.lanes)
        first = zeros.cast("bitcast", F32 if kind == "f32" else I32)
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


def multiply(x: Operands, steps: Any, sums: Sums) -> None:
    """One run: for each k, a row of b meets each row's element of a."""
    builder, micro, dot = x.builder, x.micro, x.micro.dot
    a_rows = [x.address("a", row) for row in range(micro.rows)]
    words = micro.step // dot.group  # of a, in one step
    tiles = [sums, *(Sums(builder, micro, dot.sum) for _ in range(_ways(micro) - 1))]
    for step in each_step(builder, steps, _unroll(micro)):
        for word, strips in enumerate(rows_of_b(x, step)):
            b_row = [part for strip in strips for part in in_registers(strip, micro)]
            a_at = builder.add(builder.mul(step, I64(4 * words)), I64(4 * word))
            for a_row, row in zip(a_rows, tiles[word % len(tiles)].rows, strict=True):
                a = vec.load(builder, builder.add(a_row, a_at), 32, 1)
                a = a.pick([0] * dot.lanes)
                for total, b in zip(row, b_row, strict=True):
                    total.set(DOTS[dot.instruction](dot, total.get(), a, b))
    for tile, cell in product(tiles[1:], micro.cells):
        sums.set(*cell, sums.get(*cell) + tile.get(*cell))


def each_step(builder: Any, steps: Any, unroll: int) -> Iterator[Any]:
    """Emit a loop that takes `unroll` steps a turn, and then any that are left over."""
    most = builder.and_(steps, I64(-unroll))
    with ExitStack() as branches:
        if unroll > 1:
            branches.enter_context(
                builder.if_then(builder.icmp_signed(">", most, I64(0)))
            )
        with loop(builder, most, unroll) as first:
            yield from (builder.add(first, I64(n)) for n in range(unroll))
    with ExitStack() as branches:
        for step in (builder.add(most, I64(n)) for n in range(unroll - 1)):
            branches.enter_context(
                builder.if_then(builder.icmp_signed("<", step, steps))
            )
            yield step


def _unroll(micro: Micro) -> int:
    """The CPU predicts the end of a loop only if that has few turns."""
    return 1 if micro.masked or micro.step > 4 else 4


def _ways(micro: Micro) -> int:
    """A sum waits four cycles for its last product. So one row of under four
    registers, whose b has eight k in a lane, shares those out among copies."""
    if micro.rows > 1 or micro.b_group != 8:
        return 1
    return max(4 * micro.dot.lanes // micro.columns, 1)


def multiply_channels(x: Operands, steps: Any, sums: Sums) -> None:
    """Depthwise: a step is one tap, and every lane has an element of a of its own."""
    builder, micro, dot = x.builder, x.micro, x.micro.dot
    registers = range(micro.columns // dot.lanes)

    def load(role: str, row: int, register: int, tap: Any) -> Vec:
        name = x.reads[x.roles[role]].type
        bits, column = dtypes.bits(dtypes.BY_NAME[name]), register * dot.lanes
        within = column % micro.width * bits // 8  # its strip
        ahead = builder.add(builder.mul(tap, x.given(f"{role}_stride")), I64(within))
        address = builder.add(
            x.address(role, row, column - column % micro.width), ahead
        )
        if micro.prefetch and role == "a" and not within:
            prefetch(builder, builder.add(address, I64(micro.prefetch)))
        widen = convert.to_f32 if dot.sum == "f32" else convert.to_s32
        v = widen(x.load(address, bits, x.count(role), dot.lanes), name).cast(
            "bitcast", I32
        )
        # If a lane takes several products, only the first is wanted.
        return v & (1 << 32 // dot.group) - 1 if role == "b" and dot.group > 1 else v

    def add(row: int, register: int, a: Vec, b: Vec) -> None:
        total = sums.rows[row][register]
        total.set(DOTS[dot.instruction](dot, total.get(), a, b))

    # Where the rows are neighbouring pixels, each pixel serves three taps in turn.
    # But an a that comes from memory must be read in order, for the CPU to fetch ahead.
    slides = builder.icmp_signed("==", steps, I64(0 if micro.prefetch else 3))
    for one, following in pairwise(x.address("a", row) for row in range(micro.rows)):
        gap = builder.sub(following, one)
        slides = builder.and_(
            slides, builder.icmp_signed("==", gap, x.given("a_stride"))
        )
    with builder.if_else(slides) as (sliding, tap_by_tap):
        with sliding:
            for register in registers:
                taps = [load("b", 0, register, I64(tap)) for tap in range(3)]
                for pixel in range(micro.rows + 2):
                    a = load("a", 0, register, I64(pixel))
                    for tap, b in enumerate(taps):
                        if 0 <= pixel - tap < micro.rows:
                            add(pixel - tap, register, a, b)
        with tap_by_tap, loop(builder, steps) as step:
            b_row = [load("b", 0, register, step) for register in registers]
            for row, register in product(range(micro.rows), registers):
                add(row, register, load("a", row, register, step), b_row[register])


def multiply_along_k(x: Operands, steps: Any, sums: Sums) -> None:
    """For a b that has its k side by side, and is used too little to be transposed:
    every sum has a register of its own, whose lanes are added up at the end."""
    builder, micro, lanes = x.builder, x.micro, x.micro.step
    zero = vec.zeros(builder, 32, lanes).cast("bitcast", F32)
    tile = [[Variable(zero) for _ in range(micro.width)] for _ in range(micro.rows)]
    with loop(builder, builder.mul(steps, I64(lanes)), lanes) as k:
        a_at = builder.mul(k, I64(4))
        starts = (builder.add(x.address("a", row), a_at) for row in range(micro.rows))
        a_rows = [
            vec.load(builder, at, 32, lanes).cast("bitcast", F32) for at in starts
        ]
        b_columns = list(load_columns(x, k))
        for a, row in zip(a_rows, tile, strict=True):
            for total, b in zip(row, b_columns, strict=True):
                total.set(a.mul_add(b, total.get()))
    for number, row in enumerate(tile):
        v = vec.join([total.get() for total in row])
        while v.lanes > micro.width:
            v = v.pick(range(0, v.lanes, 2)) + v.pick(range(1, v.lanes, 2))
        sums.set(number, 0, sums.get(number, 0) + v)


ONE_RUN = {"columns": multiply, "channels": multiply_channels, "k": multiply_along_k}


def in_registers(values: Vec, micro: Micro) -> list[Vec]:
    """A strip cut into whole registers. Lanes past a last column are zero."""
    lanes = micro.dot.lanes
    return [
        values.pick(min(first + k, values.lanes) for k in range(lanes))
        for first in range(0, values.lanes, lanes)
    ]


def sum_runs(x: Operands) -> Sums:
    """This pass's sums, with those of the earlier passes added."""
    builder, micro, kind = x.builder, x.micro, x.micro.epilogue.sources[0]
    sums = Sums(builder, micro, micro.dot.sum)
    if micro.factors:
        with x.runs() as steps:
            ONE_RUN[micro.lanes](x, steps, sums)
    if kind != micro.dot.sum:  # integers, which f32 has summed exactly
        floats, sums = sums, Sums(builder, micro, kind)
        for cell in micro.cells:
            sums.set(*cell, floats.get(*cell).cast("fptosi", I32))
    if finish.needs_correction(x):
        for row, strip in micro.cells:
            excess = finish.correction(x, x.within(row, x.tile.rows), strip)
            sums.set(row, strip, sums.get(row, strip) - excess)
    with builder.if_then(x.is_set("resumes")):
        for row, strip in micro.cells:
            earlier = x.numbers("sums", x.within(row, x.tile.rows), strip, kind)
            sums.set(row, strip, sums.get(row, strip) + earlier)
    return sums


def sum_scaled_runs(x: Operands) -> Sums:
    """The same where scales change along K: each run has a sum of its own to scale."""
    builder, micro = x.builder, x.micro
    totals = Sums(builder, micro, "f32")
    if micro.rows > 1:  # keep them in memory, or the inner loop runs out of registers
        for total in chain(*totals.rows):
            total.cell = builder.inttoptr(
                opaque(builder, builder.ptrtoint(total.cell, I64)), total.cell.type
            )
    for cell in micro.cells:  # adding to -0 changes nothing, not even a sign
        totals.set(*cell, totals.get(*cell).like(-0.0 if micro.integer else 0.0))
    with builder.if_then(x.is_set("resumes")):
        for row, strip in micro.cells:
            totals.set(row, strip, x.numbers("sums", x.within(row, x.tile.rows), strip))
    with x.runs() as steps:
        ONE_RUN[micro.lanes](x, steps, sums := Sums(builder, micro, micro.dot.sum))
        for cell in micro.cells:
            value = sums.get(*cell)
            value = value if value.is_float else value.cast("sitofp", F32)
            for role in ("a_scale", "b_scale"):
                value = value * x.numbers(role, *cell) if role in x.roles else value
            totals.set(*cell, totals.get(*cell) + value)
    return totals


def emit_tile(x: Operands) -> None:
    builder, micro = x.builder, x.micro
    if finish.needs_correction(x):
        finish.sum_columns(x)
    if micro.dot.is_amx:
        amx.emit_tile(x)
        return

    def rows() -> Iterator[int]:
        """Those that the tile really has."""
        with ExitStack() as branches:
            yield 0
            for row in range(1, micro.rows):
                exists = builder.icmp_signed(">", x.tile.rows, I64(row))
                branches.enter_context(builder.if_then(exists, likely=True))
                yield row

    sums = sum_scaled_runs(x) if micro.scales_runs else sum_runs(x)
    finish.finish(x, rows, sums.get)


def emit_sweep(builder: Any, micro: Micro, tiles: Any, part: Tile) -> None:
    """A call costs as much as a short tile, so one call sweeps many of the same shape.
    Each tile of rows meets every strip of b, while its a is in the first cache."""
    with (
        loop(builder, part.rows, micro.rows) as row,
        loop(builder, part.columns, micro.columns) as column,
    ):
        tile = Tile(
            builder.add(part.row, row),
            smaller(builder, builder.sub(part.rows, row), I64(micro.rows)),
            builder.add(part.column, column),
            smaller(builder, builder.sub(part.columns, column), I64(micro.columns)),
        )
        emit_tile(Operands(builder, micro, tiles, tile))


@cache
def micro_kernel(micro: Micro) -> Any:
    """Compile a micro-kernel, or load it from the disk. Any compiled code may call it
    with a `records.Tiles`: `call_kernel(code, tiles, row, rows, column, columns)`."""

    def emit(builder: Any, tiles: Any, *part: Any) -> None:
        emit_sweep(builder, micro, tiles, Tile(*part))

    return emitted_kernel(emit, micro)


def _compiled_anew(micro: Micro) -> Any:
    code = micro_kernel(micro)
    return numba.cfunc(code._sig, error_model="numpy")(code._pyfunc)


# The first release's notebooks read its assembly, which code from the disk has lost.
micro_kernel.__wrapped__ = _compiled_anew
