"""Loop 5: add one run of products to a tile of sums, which stays in registers."""

from tilebook import simd
from tilebook.backends.numba.intrinsics import lane_at
from tilebook.backends.numba.operations import Registers, Vector
from tilebook.backends.numba.product.dots import add_lanes, other_dot
from tilebook.backends.numba.product.shape import Lines, Shape
from tilebook.backends.numba.product.unpack import (
    load_a_channels,
    load_b,
    load_b_channels,
    load_column,
    load_row,
)
from tilebook.backends.numba.subroutines import subroutine
from tilebook.backends.numba.turns import turns
from tilebook.lowering.product.micro import Dot


@subroutine
def add_products(shape: Shape, sums: Registers, a: Lines, b: Lines, steps: int) -> None:
    """Several steps a turn, and then any that are left over."""
    whole = steps & -shape.unroll
    for first in turns(0, whole, shape.unroll):
        for n in range(shape.unroll):
            add_step(shape, sums, a, b, first + n)
    for step in turns(whole, steps):
        add_step(shape, sums, a, b, step)


@subroutine
def add_step(shape: Shape, sums: Registers, a: Lines, b: Lines, step: int) -> None:
    """A row of b meets each row's element of a."""
    row = simd.tile(shape.vectors, shape.dot.lanes, "s32")
    for word in range(shape.words):
        load_b(shape, row, b, step, word)
        for m in range(shape.rows):
            element = lane_at(a.starts[m] + step * a.stride + 4 * word)
            x = simd.full(shape.dot.lanes, element)
            for v in range(shape.vectors):
                at = m * shape.vectors + v
                sums[at] = multiply_add(shape.dot, x, row[v], sums[at])


@subroutine
def multiply_add(dot: Dot, a: Vector, b: Vector, sums: Vector) -> Vector:
    """Each 32-bit lane of a and b holds one f32, four bytes, or two 16-bit numbers."""
    if dot.a == "f32":
        return simd.fma(a.view("f32"), b.view("f32"), sums)
    if dot.takes_bytes:
        return simd.dot(sums, a.view(dot.a), b.view("s8"))
    return other_dot(sums, dot, a, b)


@subroutine
def add_channels(shape: Shape, sums: Registers, a: Lines, b: Lines, steps: int) -> None:
    """Depthwise: a step is one tap, and every lane has an element of a of its own."""
    # An a that comes from memory must be read in order, for the CPU to fetch ahead.
    slides = (steps == 3) & (shape.prefetch == 0)
    for m in range(1, shape.rows):
        gap = a.starts[m * shape.strips] - a.starts[(m - 1) * shape.strips]
        slides &= gap == a.stride
    if slides:
        add_three_taps(shape, sums, a, b)
        return
    row = simd.tile(shape.vectors, shape.dot.lanes, "s32")
    for tap in turns(0, steps):
        for v in range(shape.vectors):
            row[v] = load_b_channels(shape, b, v, tap)
        for m in range(shape.rows):
            for v in range(shape.vectors):
                at, x = m * shape.vectors + v, load_a_channels(shape, a, m, v, tap)
                sums[at] = multiply_add(shape.dot, x, row[v], sums[at])


@subroutine
def add_three_taps(shape: Shape, sums: Registers, a: Lines, b: Lines) -> None:
    """Where the rows are neighbouring pixels, each pixel serves three taps in turn."""
    taps = simd.tile(3, shape.dot.lanes, "s32")
    for v in range(shape.vectors):
        for tap in range(3):
            taps[tap] = load_b_channels(shape, b, v, tap)
        for pixel in range(shape.pixels):
            x = load_a_channels(shape, a, 0, v, pixel)
            for tap in range(3):
                if 0 <= pixel - tap < shape.rows:
                    at = (pixel - tap) * shape.vectors + v
                    sums[at] = multiply_add(shape.dot, x, taps[tap], sums[at])


@subroutine
def add_along_k(shape: Shape, sums: Registers, a: Lines, b: Lines, steps: int) -> None:
    """For a b that has its k side by side, and is used too little to be transposed:
    every sum has a register of its own, whose lanes are added up at the end."""
    partial = simd.tile(shape.cells, shape.dot.lanes)
    rows = simd.tile(shape.rows, shape.dot.lanes)
    for k in turns(0, steps * shape.dot.lanes, shape.dot.lanes):
        for m in range(shape.rows):
            rows[m] = load_row(shape, a.starts[m] + 4 * k)
        for n in range(shape.width):
            column = load_column(shape, b, n, k)
            for m in range(shape.rows):
                at = m * shape.width + n
                partial[at] = simd.fma(rows[m], column, partial[at])
    add_lanes(shape, sums, partial)
