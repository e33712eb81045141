"""Vectors from a table of offsets: in one load if they lie evenly, else one by one."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from tilebook.backends.numba.intrinsics import constant
from tilebook.backends.numba.product.movers import Direction, Stream
from tilebook.backends.numba.product.records import Block
from tilebook.backends.numba.records import field
from tilebook.core import dtypes
from tilebook.simd._emit import masked, vec
from tilebook.simd._emit.llvm import I32, I64, prefetch
from tilebook.simd._emit.vec import Variable, Vec

DIRECTIONS: tuple[Direction, ...] = ("rows", "columns", "depth")


def smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed("<", a, b), a, b)


def store_lanes(v: Vec, bit_address: Any, count: Any) -> None:
    """The first `count` lanes, or all of them if it is None."""
    address = v.builder.lshr(bit_address, I64(3))
    pointer = v.builder.inttoptr(address, cgutils.voidptr_t)
    masked.store(masked.Place(pointer, count), v, None)


class Tables:
    """Emits the reads of a `records.Block`."""

    def __init__(self, builder: Any, block: Any, streams: Sequence[Stream]) -> None:
        self.builder, self.block, self.streams = builder, block, streams

    def given(self, name: str) -> Any:
        return field(self.builder, self.block, Block, name)

    def count(self, direction: Direction) -> Any:
        return self.given(direction)

    def table(self, k: int, direction: Direction, start: Any) -> Any:
        builder, number = self.builder, I64(3 * k + DIRECTIONS.index(direction))
        first = builder.add(builder.mul(number, self.given("pitch")), start)
        return builder.gep(
            builder.inttoptr(self.given("offsets"), I64.as_pointer()), [first]
        )

    def offset(self, k: int, direction: Direction, index: Any) -> Any:
        return constant(self.builder, self.table(k, direction, index), 0)

    def end(self, k: int) -> Any:
        ends = self.builder.inttoptr(self.given("ends"), I64.as_pointer())
        return constant(self.builder, ends, k)


class Cursor:
    """One vector's worth of a stream, from index `start` on. Its loads and stores take
    the offset that the other two directions add. If the caller knows that it `is_whole`
    and even, they check nothing."""

    def __init__(
        self,
        x: Tables,
        k: int,
        along: Direction,
        start: Any,
        lanes: int,
        is_whole: bool = False,
    ) -> None:
        self.builder = builder = x.builder
        self.lanes, self.end, self.table = lanes, x.end(k), x.table(k, along, start)
        self.step, self.bits = x.streams[k].step, dtypes.BITS[x.streams[k].type]
        self.is_whole, left = is_whole, builder.sub(x.count(along), start)
        self.count = I64(lanes) if is_whole else smaller(builder, left, I64(lanes))
        numbers = Vec(builder, ir.VectorType(I32, lanes)(list(range(lanes))))
        self.is_real = numbers < vec.splat(
            builder, builder.trunc(self.count, I32), lanes
        )
        self.first = constant(builder, self.table, 0)
        offsets = vec.load(builder, builder.ptrtoint(self.table, I64), 64, lanes)
        # No store changes a table, so LLVM may check it once, before a loop.
        offsets.value.set_metadata("invariant.load", builder.module.add_metadata([]))
        even = numbers.resize(64) * ((self.step or 0) * self.bits)
        strays = (
            ~offsets.equals(even + vec.splat(builder, self.first, lanes)) & self.is_real
        )
        any_stray = builder.bitcast(strays.value, ir.IntType(lanes))
        self.is_even = builder.and_(
            builder.icmp_unsigned("==", any_stray, any_stray.type(0)),
            builder.icmp_signed(">", self.count, I64(0)),
        )

    def load(self, offset: Any) -> Vec:
        """Lanes past the count hold anything."""
        return self.either(offset, self._at_once, lambda: self._gather(offset))

    def prefetch(self, offset: Any) -> None:
        builder = self.builder
        address = builder.lshr(builder.add(self.first, offset), I64(3))
        for line in range(0, self.lanes * (self.step or 0) * self.bits // 8, 64):
            prefetch(builder, builder.add(address, I64(line)))

    def either(
        self,
        offset: Any,
        at_once: Callable[[Any, int], Vec],
        one_by_one: Callable[[], Vec],
    ) -> Vec:
        """`at_once(start, step)` may read a whole vector, so it runs only if the lanes
        lie evenly, and that vector ends within the buffer."""
        builder, bits, step = self.builder, self.bits, self.step
        if step is None:
            return one_by_one()
        start = builder.add(self.first, offset)
        if self.is_whole:
            return at_once(start, step)
        byte = builder.and_(start, I64(-8))
        stop = builder.add(byte, I64(max(self.lanes * step * bits, bits, 8)))
        quick = builder.and_(self.is_even, builder.icmp_signed("<=", stop, self.end))
        if bits == 4 and step == 1:
            quick = builder.and_(quick, builder.icmp_signed("==", start, byte))
        with builder.if_else(quick, likely=True) as (usually, seldom):
            with usually:
                found = Variable(at_once(start, step))
            with seldom:
                found.set(one_by_one())
        return found.get()

    def _at_once(self, start: Any, step: int) -> Vec:
        builder, bits, lanes = self.builder, self.bits, self.lanes
        address = builder.lshr(start, I64(3))
        if step == 0:
            return self._one(start).pick([0] * lanes)
        if bits == 4 and step == 8:
            half = vec.splat(
                builder, builder.trunc(builder.and_(start, I64(4)), I32), lanes
            )
            return (vec.load(builder, address, 32, lanes) >> half & 15).resize(8)
        if step > 1 and step * bits in (16, 32):
            return vec.load(builder, address, step * bits, lanes).resize(bits)
        return vec.load(builder, address, bits, step * lanes).pick(
            range(0, step * lanes, step)
        )

    def _one(self, bit_address: Any) -> Vec:
        builder = self.builder
        if self.bits == 4:
            return vec.load_one(builder, I64(0), builder.lshr(bit_address, I64(2)), 4)
        return vec.load(builder, builder.lshr(bit_address, I64(3)), self.bits, 1)

    def _gather(self, offset: Any) -> Vec:
        builder = self.builder
        found = Variable(vec.zeros(builder, self.bits, self.lanes))
        numbers = Vec(builder, ir.VectorType(I32, self.lanes)(list(range(self.lanes))))
        with cgutils.for_range(builder, self.count) as lane:
            element = self._one(self._address(lane.index, offset)).pick(
                [0] * self.lanes
            )
            here = vec.splat(builder, builder.trunc(lane.index, I32), self.lanes)
            found.set(found.get().where(numbers.equals(here), element))
        return found.get()

    def _address(self, lane: Any, offset: Any) -> Any:
        builder = self.builder
        return builder.add(builder.load(builder.gep(self.table, [lane])), offset)

    def store(self, offset: Any, v: Vec) -> None:
        builder = self.builder
        if self.step != 1 or self.bits == 4:
            self._scatter(offset, v)
            return
        with builder.if_else(self.is_even, likely=True) as (at_once, one_by_one):
            with at_once:
                store_lanes(v, builder.add(self.first, offset), self.count)
            with one_by_one:
                self._scatter(offset, v)

    def _scatter(self, offset: Any, v: Vec) -> None:
        builder = self.builder
        cells = builder.bitcast(
            Variable(v).cell, ir.VectorType(v.element, 1).as_pointer()
        )
        with cgutils.for_range(builder, self.count) as lane:
            element = Vec(builder, builder.load(builder.gep(cells, [lane.index])))
            at = self._address(lane.index, offset)
            if self.bits == 4:
                vec.store_one(element, I64(0), builder.lshr(at, I64(2)), 4)
            else:
                vec.store(element, builder.lshr(at, I64(3)), self.bits)
