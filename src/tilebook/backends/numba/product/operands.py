"""Where a tile finds its operands: at an address, plus offsets of row and strip."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tilebook.backends.numba.epilogue.stages import Picked
from tilebook.backends.numba.intrinsics import constant, loop
from tilebook.core import dtypes
from tilebook.lowering.product.micro import BATCH, HEAD, Micro
from tilebook.simd._emit import convert, vec
from tilebook.simd._emit.llvm import I64
from tilebook.simd._emit.vec import Vec


class Operands:
    """Emits the addresses and loads of one tile. Operands go by role or by number."""

    def __init__(
        self, builder: Any, micro: Micro, frame: Any, rows: Any, strips: Any
    ) -> None:
        self.builder, self.micro, self.frame = builder, micro, frame
        self.rows, self.strips = rows, strips
        self.reads = micro.factors + micro.results
        self.roles = {read.role: k for k, read in enumerate(self.reads)}
        self.entry: Any = None  # of the batch, while it is being summed
        self._for_all_rows: dict[tuple[int, int], Vec] = {}

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Emit a loop over the entries of the batch."""
        builder, micro = self.builder, self.micro
        first = builder.gep(self.frame, [I64(len(HEAD) + len(micro.results))])
        with loop(builder, constant(builder, self.frame, BATCH)) as number:
            words = builder.mul(number, I64(1 + len(micro.factors)))
            self.entry = builder.gep(first, [words])
            yield

    def at_row(self, row: Any) -> "Operands":
        """The same, counting rows from one that is known only at run time."""
        words = self.builder.mul(row, I64(len(self.reads)))
        rows = self.builder.gep(self.rows, [words])
        return Operands(self.builder, self.micro, self.frame, rows, self.strips)

    def address(self, k: int, row: int = 0, strip: int = 0) -> Any:
        builder, factors, read = self.builder, len(self.micro.factors), self.reads[k]
        offset = I64(0)
        if read.role[0] != "b":
            offset = constant(builder, self.rows, row * len(self.reads) + k)
        if read.role != "a" or self.micro.lanes == "channels":
            word = strip * strip_words(self.micro) + k
            offset = builder.add(offset, constant(builder, self.strips, word))
        if k < factors:
            return builder.add(constant(builder, self.entry, 1 + k), offset)
        return builder.add(
            constant(builder, self.frame, len(HEAD) + k - factors), offset
        )

    def words(self, k: int, row: int, strip: int) -> Vec:
        """An operand's elements for the columns of one strip."""
        if self.reads[k].by_row:
            return self._load(k, row, strip)
        if (k, strip) not in self._for_all_rows:
            self._for_all_rows[k, strip] = self._load(k, 0, strip)
        return self._for_all_rows[k, strip]

    def _load(self, k: int, row: int, strip: int) -> Vec:
        builder, width = self.builder, self.micro.width
        address, (_, name, columns, _) = self.address(k, row, strip), self.reads[k]
        bits = dtypes.bits(dtypes.BY_NAME[name])
        if columns == "dense":
            return vec.load(builder, address, bits, width)
        if columns == "broadcast":
            return Picked(vec.load(builder, address, bits, 1), [0] * width)
        return vec.join(
            [vec.load(builder, at, bits, 1) for at in self.columns(k, row, strip)]
        )

    def columns(self, k: int, row: int, strip: int) -> list[Any]:
        """A gathered operand's address for each column of a strip."""
        builder, width = self.builder, self.micro.width
        before = sum(read.columns == "gather" for read in self.reads[:k])
        first = strip * strip_words(self.micro) + len(self.reads) + before * width
        offsets = (constant(builder, self.strips, first + n) for n in range(width))
        return [builder.add(self.address(k, row, strip), at) for at in offsets]

    def numbers(self, role: str, row: int, strip: int, kind: str = "f32") -> Vec:
        k = self.roles[role]
        widen = convert.to_f32 if kind == "f32" else convert.to_s32
        return widen(self.words(k, row, strip), self.reads[k].type)


def strip_words(micro: Micro) -> int:
    reads = micro.factors + micro.results
    return len(reads) + micro.width * sum(read.columns == "gather" for read in reads)
