"""The loads and stores of `packing`: one vector of a block, in the type it needs."""

from itertools import product
from typing import Any

from numba import types

from tilebook.backends.numba.epilogue.stages import run_epilogue
from tilebook.backends.numba.intrinsics import INT
from tilebook.backends.numba.operations import operation
from tilebook.backends.numba.product.movers import Direction, Finisher, Packer
from tilebook.backends.numba.product.streams import (
    DIRECTIONS,
    Cursor,
    Tables,
    smaller,
    store_lanes,
)
from tilebook.simd._emit import convert, vec
from tilebook.simd._emit.llvm import I32, I64
from tilebook.simd._emit.vec import Variable, Vec
from tilebook.simd._rules import Kind

ROWS_AHEAD, BYTES_AHEAD = 16, 256


def _vector(mover: Packer | Finisher) -> Kind:
    """`simd` would cut a vector in two unless its lanes are a power of two."""
    bits = mover.word_bits if isinstance(mover, Packer) else 32
    return Kind("s32", mover.lanes * (4 if bits == 96 else bits // 32))


def _third(*two: Direction) -> Direction:
    return next(x for x in DIRECTIONS if x not in two)


@operation(types.UniTuple(INT, 3))
def count_sides(builder: Any, mover: Packer | Finisher, block: Any) -> tuple[Any, ...]:
    """The layers of a block, its vectors across, and the lanes along them."""
    x = Tables(builder, block, mover.streams)
    if isinstance(mover, Finisher):
        return I64(1), x.count(_third(mover.along, "depth")), x.count(mover.along)
    sides = x.count(mover.lines), _count_words(x, mover)
    across, along = sides if mover.along == mover.words else reversed(sides)
    return x.count(_third(mover.words, mover.lines)), across, along


def _count_words(x: Tables, packer: Packer) -> Any:
    """Of one line of the copy, with its padding."""
    builder, multiple = x.builder, packer.multiple
    most = builder.add(x.count(packer.words), I64(multiple - 1))
    return builder.mul(builder.udiv(most, I64(multiple)), I64(multiple // packer.group))


@operation(types.boolean)
def is_whole(builder: Any, packer: Packer, block: Any, first: Any) -> Any:
    """Whether the elements for a vector of words all exist, and lie side by side."""
    group = packer.group if packer.along == packer.words else 1
    x, lanes = Tables(builder, block, packer.streams), packer.lanes * group
    (data,) = _sources(x, packer, builder.mul(first, I64(group)), lanes)
    return builder.and_(data.is_even, builder.icmp_signed("==", data.count, I64(lanes)))


@operation(_vector)
def load_words(
    builder: Any, packer: Packer, block: Any, layer: Any, index: Any, first: Any
) -> Vec:
    """A vector of the copy's 32-bit words, from number `first` on."""
    x, third = (
        Tables(builder, block, packer.streams),
        _third(packer.words, packer.lines),
    )
    layers = [x.offset(k, third, layer) for k in range(len(packer.streams))]
    load = _words_of_a_line if packer.along == packer.words else _word_of_lines
    v = load(x, packer, layers, index, first).regrouped(32)
    return v.extended(_vector(packer).lanes)


@operation()
def store_words(
    builder: Any, packer: Packer, block: Any, layer: Any, index: Any, first: Any, v: Vec
) -> None:
    x = Tables(builder, block, packer.streams)
    line, word = (index, first) if packer.stores_lines else (first, index)
    at = x.offset(0, _third(packer.words, packer.lines), layer)
    at = builder.add(at, x.offset(0, packer.words, I64(0)))
    at = builder.add(at, builder.mul(word, I64(32 * packer.word_stride)))
    left = builder.sub(_count_words(x, packer), word) if packer.stores_lines else None
    if packer.one_word:  # the lines follow each other
        lines, size = builder.sub(x.count(packer.lines), line), packer.word_bits // 32
        v, left = v.pick(range(size * packer.lanes)), builder.mul(lines, I64(size))
    store_lanes(v, builder.add(at, x.offset(0, packer.lines, line)), left)


@operation()
def transpose(builder: Any, square: list[Variable], turned: list[Variable]) -> None:
    lines = vec.transpose_square([line.get() for line in square])
    for register, line in zip(turned, lines, strict=True):
        register.set(line)


def _words_of_a_line(
    x: Tables, packer: Packer, layers: list[Any], line: Any, first_word: Any
) -> Vec:
    """Where the source has its k side by side, one word's elements are neighbours."""
    builder, first = x.builder, x.builder.mul(first_word, I64(packer.group))
    loads = 1 if packer.whole_words else packer.group  # for a vector of words
    lanes = packer.lanes * packer.group // loads
    starts = [builder.add(first, I64(n * lanes)) for n in range(loads)]
    pieces = [_sources(x, packer, start, lanes) for start in starts]
    if packer.transposes:  # it reads more lines side by side than the CPU follows
        offset = builder.add(layers[1], x.offset(1, packer.lines, line))
        pieces[0][0].prefetch(builder.add(offset, I64(8 * BYTES_AHEAD)))
    parts = [_converted(x, packer, each, layers, packer.lines, line) for each in pieces]
    return vec.join(parts)


def _word_of_lines(
    x: Tables, packer: Packer, layers: list[Any], word: Any, first_line: Any
) -> Vec:
    """Otherwise each of a word's elements comes from a vector of its own."""
    builder, sources = x.builder, _sources(x, packer, first_line, packer.lanes)
    last = builder.sub(x.count(packer.words), I64(1))

    def element_by_element() -> Vec:
        if packer.multiple == 1:  # a word is one element, and nothing pads a line
            return _converted(x, packer, sources, layers, packer.words, word)
        found = []
        for n in range(packer.group):
            k = builder.add(builder.mul(word, I64(packer.group)), I64(n))
            v = _converted(
                x, packer, sources, layers, packer.words, smaller(builder, k, last)
            )
            is_real = builder.icmp_signed("<=", k, last)
            found.append(
                Vec(builder, builder.select(is_real, v.value, v.like(0).value))
            )
        return _interleaved(found)

    def at_once() -> Vec:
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
            v = (v ^ 0x80 if packer.shift else v).regrouped(packer.word_bits)
            # Keep the bits of those k that exist, in the lanes that do.
            missing = builder.sub(builder.add(k, I64(packer.group - 1)), last)
            mask = v.element(-1)
            for n in range(packer.group):
                shorter = v.element((1 << (packer.group - 1 - n) * data.bits) - 1)
                mask = builder.select(
                    builder.icmp_signed(">", missing, I64(n)), shorter, mask
                )
            v &= vec.splat(builder, mask, data.lanes)
            return v.like(0).where(data.is_real, v)

        return data.either(offset, load, element_by_element)

    if packer.whole_words:
        return at_once()
    # Rows of b lie too far apart for the CPU to guess at the next ones.
    for n in range(packer.group if packer.lines == "columns" else 0):
        k = builder.add(builder.mul(word, I64(packer.group)), I64(n + ROWS_AHEAD))
        offset = x.offset(1, packer.words, smaller(builder, k, last))
        sources[0].prefetch(builder.add(layers[1], offset))
    return element_by_element()


def _interleaved(parts: list[Vec]) -> Vec:
    """Lane n of the result is a word, made of lane n of each part."""
    bits, lanes = parts[0].element.width, parts[0].lanes
    size = bits * len(parts)
    if size > 64:
        places = product(range(lanes), range(len(parts)))
        return vec.join(parts).pick(lane + n * lanes for lane, n in places)
    words = vec.zeros(parts[0].builder, size, lanes)
    for n, v in enumerate(parts):
        words |= v.resize(size) << n * bits
    return words


def _sources(x: Tables, packer: Packer, start: Any, lanes: int) -> list[Cursor]:
    streams = range(1, len(packer.streams))
    is_whole = not packer.checks
    return [
        Cursor(x, k, packer.along, start, lanes, is_whole=is_whole) for k in streams
    ]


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
    if name != copy.type or len(loaded) > 1:
        widen = convert.to_f32 if copy.type in ("f32", "bf16") else convert.to_s32
        v = widen(v, name)
        v = v + packer.shift if packer.shift else v
        v = v - widen(*loaded["zero_point"]) if "zero_point" in loaded else v
        v = v * widen(*loaded["scale"]) if "scale" in loaded else v
        v = v + widen(*loaded["offset"]) if "offset" in loaded else v
        v = v.cast("bitcast", I32)
        v = (
            v >> 16 if copy.type == "bf16" else v
        )  # the method has seen that it is exact
        v = v.resize(packer.word_bits // packer.group)
    return v.like(0).where(sources[0].is_real, v)


@operation(_vector)
def load_sums(
    builder: Any, finisher: Finisher, block: Any, row: Any, column: Any
) -> Vec:
    x = Tables(builder, block, finisher.streams)
    at = builder.add(x.offset(1, "rows", row), x.offset(1, "columns", column))
    return vec.load(builder, builder.lshr(at, I64(3)), 32, finisher.lanes)


@operation()
def store_results(
    builder: Any, finisher: Finisher, block: Any, index: Any, first: Any, sums: Vec
) -> None:
    """Take a vector of sums through the epilogue."""
    x, across = (
        Tables(builder, block, finisher.streams),
        _third(finisher.along, "depth"),
    )
    others = range(2, len(finisher.streams))
    cursors = {
        k: Cursor(x, k, finisher.along, first, finisher.lanes) for k in (0, *others)
    }
    loaded = [cursors[k].load(x.offset(k, across, index)) for k in others]
    parameters = builder.inttoptr(x.given("parameters"), I64.as_pointer())
    result = run_epilogue([sums, *loaded], finisher.epilogue, parameters)
    cursors[0].store(x.offset(0, across, index), result)
