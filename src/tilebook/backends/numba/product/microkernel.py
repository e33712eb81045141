"""The micro-kernel: sum some runs of products into a tile of registers, then finish it.

It is compiled once for each `Micro`, whose fields are constants in it. So one source
serves every instruction and every shape of tile, and the epilogue works on the sums
while they are still in their registers.
"""

from functools import cache
from typing import Any

import numba

from tilebook import simd
from tilebook.backends.numba.jit import Words, compiled
from tilebook.backends.numba.operations import Registers
from tilebook.backends.numba.pool import KERNEL
from tilebook.backends.numba.product.amx import amx_tile
from tilebook.backends.numba.product.finish import (
    add_scaled,
    finish_tile,
    new_totals,
    sum_columns,
)
from tilebook.backends.numba.product.inner_loops import (
    add_along_k,
    add_channels,
    add_products,
)
from tilebook.backends.numba.product.operands import (
    Area,
    count_runs,
    fetch_ahead,
    find_run,
)
from tilebook.backends.numba.product.shape import Lines, Shape
from tilebook.backends.numba.subroutines import subroutine
from tilebook.backends.numba.turns import turns
from tilebook.lowering.product.micro import Micro


@subroutine
def sweep(micro: Micro, shape: Shape, call: Words, area: Area) -> None:
    """A call costs as much as a short tile, so one call sweeps many of the same shape.
    Each tile of rows meets every strip of b, while its a is in the first cache."""
    bottom, right = area.row + area.rows, area.column + area.columns
    for row in turns(area.row, bottom, micro.rows):
        rows = min(micro.rows, bottom - row)
        for column in turns(area.column, right, micro.columns):
            tile = Area(row, rows, column, min(micro.columns, right - column))
            if micro.corrects:
                sum_columns(micro, call, tile)
            if micro.dot.is_amx:
                amx_tile(micro, call, tile)
            elif micro.scales_runs:
                scaled_tile(micro, shape, call, tile)
            else:
                plain_tile(micro, shape, call, tile)


@subroutine
def plain_tile(micro: Micro, shape: Shape, call: Words, tile: Area) -> None:
    sums = simd.tile(shape.registers, shape.dot.lanes, shape.dot.sum)
    fetch_ahead(micro, call, tile)
    for run in turns(0, count_runs(call)):
        a, b, steps = find_run(micro, call, tile, run)
        add_run(shape, sums, a, b, steps)
    finish_tile(micro, call, tile, sums)


@subroutine
def scaled_tile(micro: Micro, shape: Shape, call: Words, tile: Area) -> None:
    """Where scales change along K, each run has a sum of its own to scale."""
    totals = new_totals(micro, call, tile)
    for run in turns(0, count_runs(call)):
        sums = simd.tile(shape.registers, shape.dot.lanes, shape.dot.sum)
        a, b, steps = find_run(micro, call, tile, run)
        add_run(shape, sums, a, b, steps)
        add_scaled(micro, call, tile, run, sums, totals)
    finish_tile(micro, call, tile, totals)


@subroutine
def add_run(shape: Shape, sums: Registers, a: Lines, b: Lines, steps: int) -> None:
    if shape.lanes == "columns":
        add_products(shape, sums, a, b, steps)
    elif shape.lanes == "channels":
        add_channels(shape, sums, a, b, steps)
    else:
        add_along_k(shape, sums, a, b, steps)


@cache
def micro_kernel(micro: Micro) -> Any:
    """Compile a micro-kernel, or load it from the disk. Any compiled code may call it
    with a `records.Tiles`: `call_kernel(code, tiles, row, rows, column, columns)`."""
    shape = Shape.of(micro)

    def kernel(call: Words, row: int, rows: int, column: int, columns: int) -> None:
        sweep(micro, shape, call, Area(row, rows, column, columns))

    return compiled(kernel, *KERNEL, variant=micro)


def _compiled_anew(micro: Micro) -> Any:
    code = micro_kernel(micro)
    return numba.cfunc(code._sig, error_model="numpy")(code._pyfunc)


# The first release's notebooks read its assembly, which code from the disk has lost.
micro_kernel.__wrapped__ = _compiled_anew
