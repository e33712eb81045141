"""Where a tile finds its operands: at the offsets of a run, a row and a column."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from tilebook.backends.numba.epilogue.stages import Picked
from tilebook.backends.numba.intrinsics import INT, constant, loop
from tilebook.backends.numba.jit import WORDS
from tilebook.backends.numba.operations import operation
from tilebook.backends.numba.product.records import COLUMN_PITCH, ROW_PITCH, Tiles
from tilebook.backends.numba.product.shape import Lines
from tilebook.backends.numba.records import field
from tilebook.core import dtypes
from tilebook.lowering.product.micro import Micro
from tilebook.simd._emit import convert, masked, vec
from tilebook.simd._emit.llvm import I64, prefetch
from tilebook.simd._emit.masked import Place
from tilebook.simd._emit.vec import Vec


class Area(NamedTuple):
    """Some rows and columns of a region: one tile, or all that a call sweeps."""

    row: Any
    rows: Any
    column: Any
    columns: Any


class Operands:
    """Emits the addresses and loads of one tile. Operands go by their role; the
    epilogue's sources, which share one, by their number."""

    def __init__(self, builder: Any, micro: Micro, tiles: Any, tile: Area) -> None:
        self.builder, self.micro, self.tiles, self.tile = builder, micro, tiles, tile
        self.reads = micro.factors + micro.results
        self.roles = {read.role: k for k, read in enumerate(self.reads)}
        self.run: Any = None  # while it is being summed
        self._rows = self._table("rows", tile.row)
        offsets = builder.udiv(tile.column, I64(micro.column_step))
        self._columns = self._table("columns", offsets)
        self._for_all_rows: dict[tuple[int, int], Vec] = {}

    def given(self, name: str) -> Any:
        """A field of the Tiles."""
        return field(self.builder, self.tiles, Tiles, name)

    def is_set(self, name: str) -> Any:
        return self.builder.icmp_signed("!=", self.given(name), I64(0))

    def _table(self, name: str, start: Any) -> Any:
        table = self.builder.inttoptr(self.given(name), I64.as_pointer())
        return self.builder.gep(table, [start])

    @contextmanager
    def runs(self) -> Iterator[Any]:
        """Emit a loop over the runs, which yields each one's steps."""
        builder = self.builder
        with (
            builder.if_then(self.is_set("run_count"), likely=True),
            loop(builder, self.given("run_count")) as number,
        ):
            yield self.enter_run(number)

    def enter_run(self, number: Any) -> Any:
        """Returns its steps."""
        words = I64(1 + len(self.micro.factors))
        self.run = self._table("runs", self.builder.mul(number, words))
        return constant(self.builder, self.run, 0)

    def within(self, index: Any, count: Any) -> Any:
        """A tile that is short of rows or columns reads its last one again."""
        builder, last = self.builder, self.builder.sub(count, I64(1))
        index = I64(index) if isinstance(index, int) else index
        return builder.select(builder.icmp_signed("<", index, last), index, last)

    def address(self, operand: str | int, row: Any = 0, column: int = 0) -> Any:
        builder, micro = self.builder, self.micro
        k = self.roles[operand] if isinstance(operand, str) else operand
        read, columns = self.reads[k], self._columns
        if read.columns == "gather" and micro.masked:
            columns, column = (
                builder.gep(columns, [self.within(column, self.tile.columns)]),
                0,
            )
        offsets = [
            constant(builder, columns, k * COLUMN_PITCH + column // micro.column_step)
        ]
        if read.by_row:
            if k < len(micro.factors) and row != 0:
                row = self.within(row, self.tile.rows)
            rows = builder.gep(self._rows, [I64(row) if isinstance(row, int) else row])
            offsets.append(constant(builder, rows, k * ROW_PITCH))
        if k < len(micro.factors):
            offsets.append(constant(builder, self.run, 1 + k))
        address = I64(0)
        for bits in offsets:  # each is whole bytes, and most stay the same in a loop
            address = builder.add(address, builder.ashr(bits, I64(3)))
        return address

    def words(self, operand: str | int, row: Any, strip: int) -> Vec:
        """An operand's elements for the columns of one strip."""
        k = self.roles[operand] if isinstance(operand, str) else operand
        if self.reads[k].by_row or k < len(self.micro.factors):
            return self._load(k, row, strip)
        if (k, strip) not in self._for_all_rows:
            self._for_all_rows[k, strip] = self._load(k, 0, strip)
        return self._for_all_rows[k, strip]

    def _load(self, k: int, row: Any, strip: int) -> Vec:
        builder, width, read = self.builder, self.micro.width, self.reads[k]
        bits, first = bits_of(read.type), strip * width
        if read.columns == "gather":
            addresses = (self.address(k, row, first + n) for n in range(width))
            return vec.join([vec.load(builder, at, bits, 1) for at in addresses])
        if read.columns == "broadcast":
            one = vec.load(builder, self.address(k, row, first), bits, 1)
            return Picked(one, [0] * width)
        address = self.address(k, row, first)
        return load_columns(builder, address, bits, width, self.count(read.role))

    def numbers(self, role: str, row: Any, strip: int, kind: str = "f32") -> Vec:
        widen = convert.to_f32 if kind == "f32" else convert.to_s32
        return widen(self.words(role, row, strip), self.reads[self.roles[role]].type)

    def count(self, role: str) -> Any:
        """How many of a strip's columns may be touched; None if all may."""
        if not self.micro.masked or role == "sums":
            return None
        if role == "b":
            whole = I64(self.micro.width)
            return self.builder.select(
                self.is_set("b_is_padded"), whole, self.tile.columns
            )
        return self.tile.columns

    def store(self, role: str, row: Any, strip: int, words: Vec) -> None:
        address = self.address(role, row, strip * self.micro.width)
        pointer = self.builder.inttoptr(address, cgutils.voidptr_t)
        masked.store(Place(pointer, self.count(role)), words, None)


def bits_of(name: str) -> int:
    return dtypes.BITS[name]


def load_columns(builder: Any, address: Any, bits: int, width: int, count: Any) -> Vec:
    """So many columns, with `bits` for each; or only the first `count` of them."""
    if count is None:
        return vec.load(builder, address, bits, width)
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    if bits > 4:
        return masked.load(Place(pointer, count), vec.zeros(builder, bits, width))
    pairs = masked.load(
        Place(pointer, builder.lshr(count, I64(1))), vec.zeros(builder, 8, width // 2)
    )
    zipped = (n // 2 + n % 2 * pairs.lanes for n in range(width))
    return (pairs & 15).pick(zipped, pairs >> 4)


@operation(INT)
def count_runs(builder: Any, call: Any) -> Any:
    return field(builder, call, Tiles, "run_count")


@operation()
def fetch_ahead(builder: Any, micro: Micro, call: Any, tile: Area) -> None:
    """Ask for this tile's results, and for the rows of a that follow its last one."""
    x = Operands(builder, micro, call, tile)
    if micro.masked or micro.lanes != "columns" or "dst" not in x.roles:
        return
    is_far = builder.and_(x.is_set("is_far"), x.is_set("run_count"))
    with builder.if_then(is_far, likely=False), loop(builder, tile.rows) as row:
        for column in range(0, micro.columns, micro.width):
            start = x.address("dst", row, column)
            for line in range(0, micro.width * micro.epilogue.bits[0] // 8, 64):
                prefetch(builder, builder.add(start, I64(line)), cache=1)
        length = builder.mul(x.enter_run(I64(0)), I64(4))
        start = builder.add(x.address("a", row), builder.mul(length, I64(micro.rows)))
        with loop(builder, length, 64) as line:
            prefetch(builder, builder.add(start, line))


_LINES = types.NamedTuple([WORDS, INT, INT, WORDS], Lines)


@operation(types.Tuple([_LINES, _LINES, INT]))
def find_run(
    builder: Any, micro: Micro, call: Any, tile: Area, number: Any
) -> tuple[Lines, Lines, Any]:
    """Where one run of a tile starts in a and in b, and its steps."""
    x = Operands(builder, micro, call, tile)
    steps, strips = x.enter_run(number), range(0, micro.columns, micro.width)
    a_stride, a_columns = I64(4 * micro.step // micro.dot.group), range(1)
    if micro.lanes == "channels":
        a_stride, a_columns = x.given("a_stride"), strips
    b_stride = x.given("b_stride")
    if micro.gapless:  # a constant goes into each load's address for free
        b_stride = I64(
            micro.width * micro.b_group * bits_of(micro.factors[1].type) // 8
        )
    a = [x.address("a", row, n) for row in range(micro.rows) for n in a_columns]
    b = [
        x.address("b", 0, n)
        for n in (range(micro.width) if micro.lanes == "k" else strips)
    ]
    centres = nothing = I64.as_pointer()(None)
    if "b_zero_point" in x.roles:
        each = [x.numbers("b_zero_point", 0, n).value for n in range(micro.strips)]
        centres = _on_the_stack(builder, each)
    return (
        Lines(_on_the_stack(builder, a), a_stride, tile.columns, nothing),
        Lines(
            _on_the_stack(builder, b), b_stride, x.count("b") or tile.columns, centres
        ),
        steps,
    )


def _on_the_stack(builder: Any, values: list[Any]) -> Any:
    """A table, which LLVM keeps in registers once the loops over it are unrolled."""
    table = cgutils.alloca_once(builder, values[0].type, size=len(values))
    for number, value in enumerate(values):
        builder.store(value, builder.gep(table, [I64(number)]))
    return builder.bitcast(table, I64.as_pointer())
