"""Kernels that move a block by tables of offsets: to pack a factor, or finish sums.

Both load vectors *along* one side of the block, one for each index *across* it. They
go by squares of as many vectors as one has lanes, which they can transpose.
"""

from functools import cache
from typing import Any, NamedTuple

from tilebook import simd
from tilebook.backends.numba.jit import Words, compiled
from tilebook.backends.numba.operations import Registers
from tilebook.backends.numba.pool import KERNEL
from tilebook.backends.numba.product.movers import Finisher, Packer
from tilebook.backends.numba.product.vectors import (
    count_sides,
    is_whole,
    load_sums,
    load_words,
    store_results,
    store_words,
    transpose,
)
from tilebook.backends.numba.subroutines import known, subroutine
from tilebook.backends.numba.turns import turns

known(Packer, Finisher)


class Square(NamedTuple):
    """Vectors `top` to `bottom` of one layer, each from its lane `left` on."""

    layer: int  # one tap of a filter, or one line of an image
    top: int
    bottom: int
    left: int


@subroutine
def pack(packer: Packer, block: Words) -> None:
    """For a row-major f32 b, a vector is one k of one strip, and none is transposed."""
    layers, across, along = count_sides(packer, block)
    square = simd.tile(packer.lanes, packer.lanes, "s32")
    for top in turns(0, across, packer.lanes):
        bottom = min(top + packer.lanes, across)
        for left in turns(0, along, packer.lanes):
            whole = is_whole(packer, block, left) if packer.is_simple else False
            for layer in turns(0, layers):
                at = Square(layer, top, bottom, left)
                if packer.one_word:
                    v = load_words(packer, block, layer, 0, left)
                    store_words(packer, block, layer, 0, left, v)
                elif packer.is_simple and whole:  # for others it is never compiled
                    take_vectors(packer.unchecked, block, at, square)
                else:
                    take_vectors(packer, block, at, square)
                if packer.transposes:
                    store_turned(packer, block, at, along, square)


@subroutine
def take_vectors(packer: Packer, block: Words, at: Square, square: Registers) -> None:
    """Into the copy, or into the square if they have to be transposed first."""
    for index in turns(at.top, at.bottom):
        v = load_words(packer, block, at.layer, index, at.left)
        if packer.transposes:
            square[index - at.top] = v
        else:
            store_words(packer, block, at.layer, index, at.left, v)


@subroutine
def store_turned(
    packer: Packer, block: Words, at: Square, along: int, square: Registers
) -> None:
    turned = simd.tile(packer.lanes, packer.lanes, "s32")
    transpose(square, turned)
    for n in range(packer.lanes):
        if at.left + n < along:
            store_words(packer, block, at.layer, at.left + n, at.top, turned[n])


@subroutine
def finish_block(finisher: Finisher, block: Words) -> None:
    """The sums lie in rows. A result that lies in columns needs them transposed."""
    _, across, along = count_sides(finisher, block)
    square = simd.tile(finisher.lanes, finisher.lanes, "s32")
    for top in turns(0, across, finisher.lanes):
        for left in turns(0, along, finisher.lanes):
            if finisher.transposes:
                rows = simd.tile(finisher.lanes, finisher.lanes, "s32")
                for n in range(finisher.lanes):
                    rows[n] = load_sums(finisher, block, min(left + n, along - 1), top)
                transpose(rows, square)
            for n in turns(0, min(finisher.lanes, across - top)):
                if finisher.transposes:
                    sums = square[n]
                else:
                    sums = load_sums(finisher, block, top + n, left)
                store_results(finisher, block, top + n, left, sums)


@cache
def transfer_kernel(mover: Packer | Finisher) -> Any:
    """Compile one, or load it from the disk. It is called with a `records.Block`."""
    move: Any = pack if isinstance(mover, Packer) else finish_block

    def kernel(block: Words, _a: int, _b: int, _c: int, _d: int) -> None:
        move(mover, block)

    return compiled(kernel, *KERNEL, variant=mover)
