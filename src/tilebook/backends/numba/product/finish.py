"""The end of a tile: from a pass's sums to scratch memory, or through the epilogue."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from tilebook.backends.numba.epilogue.stages import run_epilogue
from tilebook.backends.numba.intrinsics import loop, opaque
from tilebook.backends.numba.operations import operation, registers_at
from tilebook.backends.numba.product.operands import Area, Operands, load_columns
from tilebook.backends.numba.product.shape import Shape
from tilebook.backends.numba.product.sums import Sums
from tilebook.backends.numba.reduction.operations import to_bf16
from tilebook.lowering.epilogue import Epilogue, Stage
from tilebook.lowering.product.micro import Micro
from tilebook.simd._emit import dots, isa, vec
from tilebook.simd._emit.llvm import F32, I32, I64
from tilebook.simd._emit.vec import Variable, Vec
from tilebook.simd._numba_types import TileType, llvm_type
from tilebook.simd._rules import Kind

# Emits what runs for each of a tile's rows in turn, and yields the row's number.
Rows = Callable[[], Iterator[Any]]


@operation()
def finish_tile(
    builder: Any, micro: Micro, call: Any, tile: Area, registers: list[Variable]
) -> None:
    x, kind = Operands(builder, micro, call, tile), micro.epilogue.sources[0]
    sums = Sums(registers, micro.strips, micro.width)
    if not micro.scales_runs:
        if kind != micro.dot.sum:  # integers, which f32 has summed exactly
            whole = [Variable(v.get().cast("fptosi", I32)) for v in registers]
            sums = Sums(whole, micro.strips, micro.width)
        for row, strip in micro.cells if micro.corrects else ():
            excess = correction(x, x.within(row, tile.rows), strip)
            sums.set(row, strip, sums.get(row, strip) - excess)
        with builder.if_then(x.is_set("resumes")):
            for row, strip in micro.cells:
                earlier = x.numbers("sums", x.within(row, tile.rows), strip, kind)
                sums.set(row, strip, sums.get(row, strip) + earlier)

    def rows() -> Iterator[int]:
        """Those that the tile really has."""
        with ExitStack() as branches:
            yield 0
            for row in range(1, micro.rows):
                exists = builder.icmp_signed(">", tile.rows, I64(row))
                branches.enter_context(builder.if_then(exists, likely=True))
                yield row

    finish(x, rows, sums.get)


def _totals(micro: Micro) -> TileType:
    return TileType(Shape.of(micro).registers, Kind("f32", micro.dot.lanes))


@operation(_totals)
def new_totals(builder: Any, micro: Micro, call: Any, tile: Area) -> Any:
    """A tile for the scaled sums of all runs, which starts with the earlier passes'."""
    x, kind = Operands(builder, micro, call, tile), _totals(micro)
    cells = cgutils.alloca_once(builder, llvm_type(kind.kind), size=kind.rows)
    cells.align = 64
    if micro.rows > 1:  # keep them in memory, or the inner loop runs out of registers
        cells = builder.inttoptr(
            opaque(builder, builder.ptrtoint(cells, I64)), cells.type
        )
    totals = Sums(registers_at(builder, cells, kind.rows), micro.strips, micro.width)
    zeros = vec.zeros(builder, 32, micro.width).cast("bitcast", F32)
    for cell in micro.cells:  # adding to -0 changes nothing, not even a sign
        totals.set(*cell, -zeros if micro.integer else zeros)
    with builder.if_then(x.is_set("resumes")):
        for row, strip in micro.cells:
            totals.set(row, strip, x.numbers("sums", x.within(row, tile.rows), strip))
    return cells


@operation()
def add_scaled(
    builder: Any,
    micro: Micro,
    call: Any,
    tile: Area,
    run: Any,
    of_run: list[Variable],
    of_all: list[Variable],
) -> None:
    x = Operands(builder, micro, call, tile)
    x.enter_run(run)
    sums, totals = (Sums(each, micro.strips, micro.width) for each in (of_run, of_all))
    for cell in micro.cells:
        value = sums.get(*cell)
        value = value if value.is_float else value.cast("sitofp", F32)
        for role in ("a_scale", "b_scale"):
            value = value * x.numbers(role, *cell) if role in x.roles else value
        totals.set(*cell, totals.get(*cell) + value)


def finish(x: Operands, rows: Rows, sums: Callable[[Any, int], Vec]) -> None:
    """`sums(row, strip)` are this pass's, with those of the earlier ones added."""
    builder, micro, strips = x.builder, x.micro, range(x.micro.strips)

    def keep() -> None:
        for row in rows():
            for strip in strips:
                x.store("sums", row, strip, sums(row, strip))

    if "dst" not in x.roles:
        return keep()
    with builder.if_else(x.is_set("finishes")) as (last, earlier):
        with earlier:
            keep()
        with last:
            parameters = builder.inttoptr(x.given("parameters"), I64.as_pointer())
            sources = range(x.roles["dst"] + 1, len(x.reads))
            for row in rows():
                for strip in strips:
                    words = [sums(row, strip).cast("bitcast", I32)]
                    words += (x.words(k, row, strip) for k in sources)
                    x.store(
                        "dst",
                        row,
                        strip,
                        _result(words, micro.epilogue, parameters),
                    )
    return None


def _result(words: list[Vec], epilogue: Epilogue, parameters: Any) -> Vec:
    """With a short sum, making bytes is much of a tile's work. On AVX-512 LLVM narrows
    each register on its own, in twice the instructions that packing them takes."""
    lanes = words[0].lanes
    unrounded = epilogue._replace(dst="f32", stages=epilogue.stages[:-1])
    if epilogue.stages[-1:] == (Stage("round", "bf16"),) and lanes in (32, 64):
        v = run_epilogue(words, unrounded, parameters).cast("bitcast", F32)
        return vec.join([to_bf16(half) for half in v.split(32)])
    to_u8 = epilogue.stages[-1:] == (Stage("round", "u8"),)
    if not (to_u8 and isa.NAME == "avx512" and lanes in (32, 64)):
        return run_epilogue(words, epilogue, parameters)
    v = run_epilogue(words, unrounded, parameters).cast("bitcast", F32)
    whole = v.at_least(-0.25).at_most(255).apply("rint").cast("fptosi", I32).split(16)
    whole *= 64 // lanes

    def pack(name: str, low: Vec, high: Vec) -> Vec:
        narrower = low.regrouped(low.element.width // 2)
        return dots.instruction(f"llvm.x86.avx512.{name}.512", narrower, low, high)

    halves = pack("packssdw", *whole[:2]), pack("packssdw", *whole[2:])
    packed = pack("packuswb", *halves).regrouped(
        32
    )  # each 128 bits has 4 bytes of each
    return packed.pick(n % 4 * 4 + n // 4 for n in range(lanes // 4)).regrouped(8)


def correction(x: Operands, row: Any, strip: int) -> Vec:
    """The sum of (a - z) * b is the sum of a * b, less z times the sum of b."""
    column_sums = vec.load(x.builder, _place(x, strip), 32, x.micro.width)
    z = column_sums.like(x.micro.shift)
    if "a_zero_point" in x.roles:
        z += x.numbers("a_zero_point", row, strip, "s32")
    return z * column_sums


@operation()
def sum_columns(builder: Any, micro: Micro, call: Any, tile: Area) -> None:
    """All rows of a region need the same sums of b, so its first tiles leave them."""
    x = Operands(builder, micro, call, tile)
    with builder.if_then(builder.icmp_signed("==", x.tile.row, I64(0))):
        zeros = vec.zeros(builder, 32, micro.width)
        totals = [Variable(zeros) for _ in range(micro.strips)]
        with (
            x.runs() as steps,
            loop(builder, builder.mul(steps, I64(micro.dot.steps))) as k,
        ):
            ahead = builder.mul(k, x.given("b_stride"))
            for strip, total in enumerate(totals):
                address = builder.add(x.address("b", 0, strip * micro.width), ahead)
                b = load_columns(builder, address, 32, micro.width, x.count("b"))
                total.set(
                    dots.byte_dot(total.get(), b.like(0x01010101), b, micro.dot.a)
                )
        for strip, total in enumerate(totals):
            vec.store(total.get(), _place(x, strip), 32)


def _place(x: Operands, strip: int) -> ir.Value:
    column = x.builder.add(x.tile.column, I64(strip * x.micro.width))
    return x.builder.add(x.given("column_sums"), x.builder.mul(column, I64(4)))
