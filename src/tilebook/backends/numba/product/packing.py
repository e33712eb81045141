"""Kernels that move a block by tables of offsets: to pack a factor, or finish sums.

Like the micro-kernel's, this code runs while a kernel is compiled. Both kernels work on
squares of as many lines as a vector has lanes, which they can transpose in registers.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from tilebook.backends.numba.epilogue.stages import run_epilogue
from tilebook.backends.numba.intrinsics import emitted_kernel, loop
from tilebook.backends.numba.product.streams import (
    DIRECTIONS,
    Cursor,
    Tables,
    smaller,
    store_words,
)
from tilebook.lowering.product.micro import Direction, Finisher, Packer
from tilebook.simd._emit import convert, vec
from tilebook.simd._emit.llvm import I32, I64
from tilebook.simd._emit.vec import Vec

ROWS_AHEAD = 16


@cache
def transfer_kernel(kernel: Packer | Finisher) -> Any:
    """Compile one, or load it from the disk. It is called with a `records.Block`."""

    def emit(builder: Any, block: Any, *unused: Any) -> None:
        tables = Tables(builder, block, kernel.streams)
        if isinstance(kernel, Finisher):
            emit_finisher(tables, kernel)
        else:
            emit_packer(tables, kernel)

    return emitted_kernel(emit, kernel)


def emit_packer(x: Tables, packer: Packer) -> None:
    builder, lanes = x.builder, packer.lanes
    (third,) = set(DIRECTIONS) - {packer.words, packer.lines}
    multiples = builder.udiv(
        builder.add(x.count(packer.words), I64(packer.multiple - 1)),
        I64(packer.multiple),
    )
    words = builder.mul(multiples, I64(packer.multiple // packer.group))
    lines = x.count(packer.lines)
    # In the copy, a has the words of one line side by side, and b those of several.
    stores_lines = packer.word_stride == 1 and not (
        packer.one_word and packer.along == "rows"
    )
    loads_lines = packer.along == packer.words
    outer, inner = (lines, words) if loads_lines else (words, lines)
    with (
        loop(builder, x.count(third)) as layer,
        loop(builder, outer, lanes) as first_outer,
        loop(builder, inner, lanes) as first_inner,
    ):
        layers = [x.offset(k, third, layer) for k in range(len(packer.streams))]
        load = (_words_of_a_line if loads_lines else _word_of_lines)(
            x, packer, layers, first_inner
        )
        corner = builder.add(layers[0], x.offset(0, packer.words, I64(0)))

        def store(line: Any, word: Any, v: Vec) -> None:
            at = builder.add(corner, builder.mul(word, I64(32 * packer.word_stride)))
            if stores_lines:
                at = builder.add(at, x.offset(0, packer.lines, line))
                store_words(v, at, builder.sub(words, word))
            elif packer.one_word:
                Cursor(x, 0, packer.lines, line, lanes, step=1, bits=32).store(at, v)
            else:
                store_words(v, builder.add(at, x.offset(0, packer.lines, line)), None)

        def place(index: Any, first: Any) -> tuple[Any, Any]:
            return (index, first) if stores_lines else (first, index)

        if loads_lines == stores_lines:
            with _each(builder, first_outer, outer, lanes) as (_, index):
                store(*place(index, first_inner), load(index))
        else:
            square = _transposed(builder, load, first_outer, outer, lanes)
            for number, v in enumerate(square):
                index = builder.add(first_inner, I64(number))
                with builder.if_then(
                    builder.icmp_signed("<", index, inner), likely=True
                ):
                    store(*place(index, first_outer), v)


def _words_of_a_line(
    x: Tables, packer: Packer, layers: list[Any], first_word: Any
) -> Callable[[Any], Vec]:
    """Where the source has its k side by side, one word's elements are neighbours."""
    builder, first = x.builder, x.builder.mul(first_word, I64(packer.group))
    loads = 1 if packer.whole_words else packer.group  # for a vector of words
    lanes = packer.lanes * packer.group // loads
    starts = [builder.add(first, I64(n * lanes)) for n in range(loads)]
    pieces = [_sources(x, packer, start, lanes) for start in starts]

    def load(line: Any) -> Vec:
        parts = (
            _converted(x, packer, each, layers, packer.lines, line) for each in pieces
        )
        return vec.join(list(parts)).regrouped(32)

    return load


def _word_of_lines(
    x: Tables, packer: Packer, layers: list[Any], first_line: Any
) -> Callable[[Any], Vec]:
    """Otherwise each of a word's elements comes from a vector of its own."""
    builder, sources = x.builder, _sources(x, packer, first_line, packer.lanes)
    last = builder.sub(x.count(packer.words), I64(1))

    def element_by_element(word: Any) -> Vec:
        found = vec.zeros(builder, 32, packer.lanes)
        for n in range(packer.group):
            k = builder.add(builder.mul(word, I64(packer.group)), I64(n))
            v = _converted(
                x, packer, sources, layers, packer.words, smaller(builder, k, last)
            )
            is_real = builder.icmp_signed("<=", k, last)
            v = Vec(builder, builder.select(is_real, v.value, v.like(0).value))
            found |= v.resize(32) << n * 32 // packer.group
        return found

    def at_once(word: Any) -> Vec:
        (data,), k = sources, builder.mul(word, I64(packer.group))
        offset = builder.add(
            layers[1], x.offset(1, packer.words, smaller(builder, k, last))
        )

        def load(start: Any, step: int) -> Vec:
            v = vec.load(
                builder, builder.lshr(start, I64(3)), data.bits, step * data.lanes
            )
            places = product(range(data.lanes), range(packer.group))
            v = v.pick(lane * step + min(n, step - 1) for lane, n in places)
            # Keep the bits of those k that exist, in the lanes that do.
            real = smaller(
                builder, builder.sub(x.count(packer.words), k), I64(packer.group)
            )
            real = builder.select(builder.icmp_signed("<", real, I64(0)), I64(0), real)
            mask = builder.sub(
                builder.shl(I64(1), builder.mul(real, I64(data.bits))), I64(1)
            )
            v = (v ^ 0x80 if packer.shift else v).regrouped(32)
            v &= vec.splat(builder, builder.trunc(mask, I32), data.lanes)
            return v.like(0).where(data.is_real, v)

        return data.either(offset, load, lambda: element_by_element(word))

    def load(word: Any) -> Vec:
        # Rows of b lie too far apart for the CPU to guess at the next ones.
        for n in range(
            packer.group if packer.lines == "columns" and not packer.whole_words else 0
        ):
            k = builder.add(builder.mul(word, I64(packer.group)), I64(n + ROWS_AHEAD))
            offset = x.offset(1, packer.words, smaller(builder, k, last))
            sources[0].prefetch(builder.add(layers[1], offset))
        return at_once(word) if packer.whole_words else element_by_element(word)

    return load


def _sources(x: Tables, packer: Packer, start: Any, lanes: int) -> list[Cursor]:
    streams = range(1, len(packer.streams))
    return [Cursor(x, k, packer.along, start, lanes) for k in streams]


def _converted(
    x: Tables,
    packer: Packer,
    sources: list[Cursor],
    layers: list[Any],
    direction: Direction,
    index: Any,
) -> Vec:
    """One vector in the dot's type: floats as their values, integers less their zero
    point. Lanes past the end of the block are zero."""
    builder, (copy, *streams) = x.builder, packer.streams
    loaded = {
        stream.role: (
            cursor.load(builder.add(layers[k], x.offset(k, direction, index))),
            stream.type,
        )
        for k, (stream, cursor) in enumerate(zip(streams, sources, strict=True), 1)
    }
    v, name = loaded["data"]
    if packer.shift:
        v ^= 0x80  # adds 128 to s8, and takes it from u8
    elif name != copy.type or len(loaded) > 1:
        widen = convert.to_f32 if copy.type in ("f32", "bf16") else convert.to_s32
        v = widen(v, name)
        v = v - widen(*loaded["zero_point"]) if "zero_point" in loaded else v
        v = v * widen(*loaded["scale"]) if "scale" in loaded else v
        v = v.cast("bitcast", I32)
        v = (
            v >> 16 if copy.type == "bf16" else v
        )  # the method has seen that it is exact
        v = v.resize(32 // packer.group)
    return v.like(0).where(sources[0].is_real, v)


def emit_finisher(x: Tables, finisher: Finisher) -> None:
    builder, lanes, along = x.builder, finisher.lanes, finisher.along
    down: Direction = "rows" if along == "columns" else "columns"
    parameters = builder.inttoptr(x.given("parameters"), I64.as_pointer())

    def sums_of(first_column: Any, row: Any) -> Vec:
        at = builder.add(x.offset(1, "rows", row), x.offset(1, "columns", first_column))
        return vec.load(builder, builder.lshr(at, I64(3)), 32, lanes)

    with (
        loop(builder, x.count(down), lanes) as first_line,
        loop(builder, x.count(along), lanes) as start,
    ):
        others = range(2, len(finisher.streams))
        dst, *sources = (Cursor(x, k, along, start, lanes) for k in (0, *others))
        if along == "rows":
            cells = _square(builder, lanes)
            of_row = partial(sums_of, first_line)
            for n, v in enumerate(
                _transposed(builder, of_row, start, x.count(along), lanes)
            ):
                builder.store(v.value, builder.gep(cells, [I64(n)]))
        with _each(builder, first_line, x.count(down), lanes) as (number, line):
            if along == "rows":
                sums = Vec(builder, builder.load(builder.gep(cells, [number])))
            else:
                sums = sums_of(start, line)
            loaded = (
                c.load(x.offset(k, down, line))
                for k, c in zip(others, sources, strict=True)
            )
            result = run_epilogue([sums, *loaded], finisher.epilogue, parameters)
            dst.store(x.offset(0, down, line), result)


@contextmanager
def _each(
    builder: Any, first: Any, count: Any, lanes: int
) -> Iterator[tuple[Any, Any]]:
    """Emit a loop over one side of a square. It yields a place in it, and the index."""
    with loop(
        builder, smaller(builder, builder.sub(count, first), I64(lanes))
    ) as number:
        yield number, builder.add(first, number)


def _square(builder: Any, lanes: int) -> Any:
    return cgutils.alloca_once(builder, ir.VectorType(I32, lanes), size=lanes)


def _transposed(
    builder: Any, load: Callable[[Any], Vec], first: Any, count: Any, lanes: int
) -> list[Vec]:
    """Of the vectors that `load` gives from `first` on, with zeros from `count` on."""
    cells = _square(builder, lanes)
    places = [builder.gep(cells, [I64(n)]) for n in range(lanes)]
    is_short = builder.icmp_signed("<", builder.sub(count, first), I64(lanes))
    with builder.if_then(is_short, likely=False):
        for place in places:
            builder.store(vec.zeros(builder, 32, lanes).value, place)
    with _each(builder, first, count, lanes) as (number, index):
        builder.store(load(index).value, builder.gep(cells, [number]))
    return vec.transpose([Vec(builder, builder.load(place)) for place in places])
