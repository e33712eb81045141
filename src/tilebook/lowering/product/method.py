"""How to multiply: with which instruction, and which operands to copy first."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tilebook.core import dtypes
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.operand import Operand
from tilebook.lowering.product.contraction import Contraction, Term, product_epilogue
from tilebook.lowering.product.micro import Dot, Lanes, Read
from tilebook.lowering.product.views import COLUMN, DEPTH, SCRATCH, View, across, view
from tilebook.problems.product import Product, group_starts

FEW_ROWS = 16  # up to here b is used so little that a copy of it does not pay
FEW_COLUMNS = 4
WIDENED_ROWS = 256  # nor does a copy of packed bytes as 16-bit numbers
SMALL_B = 32 << 10  # bytes: it stays in the first cache, whatever its strides
PACKED_STEP = 256  # bytes from one k to the next, at most, in a b that is packed
SHORTEST_RUN = 8  # of k, between two jumps in memory


class Factor(NamedTuple):
    data: View
    scale: View | None = None
    zero_point: View | None = None


class Method:
    """Everything about a product that holds for all of its blocks."""

    def __init__(
        self, problem: Product, form: Contraction, dots: Sequence[Dot], odd: set[int]
    ) -> None:
        """The four-bit buffers in `odd` are read from half a byte further on."""
        self.form, self.problem, self._odd = form, problem, odd
        self._across: dict[Any, str | None] = {}
        self.rows = prod(dim.size for dim in form.rows)
        self.a_bytes = sum(term.a.spec.bytes_touched for term in form.terms)
        self.lanewise = form.groups > 1 and form.columns.size == form.depth.size == 1
        self.groups = 1 if self.lanewise else form.groups
        self.columns = form.groups if self.lanewise else form.columns.size
        self.terms = [
            term for term in form.terms if term.a.spec.layout.span and term.depth
        ]
        self.grouped = problem.grouped and bool(self.terms)
        self.a, self.b = (
            [self._factor(t, side) for t in self.terms] for side in (0, 1)
        )
        self.epilogue, operands = product_epilogue(problem, form)
        self.results = [self._result(x) for x in (operands[0], *operands[2:])]
        self.dot = next(dot for dot in self._candidates(dots) if self._takes(dot))
        self.shift = _shift(self.a[0].data.type, self.dot.a) if self.centres_late else 0
        self.lanes: Lanes = "channels" if self.lanewise else "columns"
        self._choose_b()
        self.step = max(self.dot.depth, self.b_group)
        self.copy_a = not all(map(self._reads_a, self.terms, self.a))
        self._choose_result()

    @property
    def centres_late(self) -> bool:
        """Whether a is multiplied as it is stored, and the sums are corrected."""
        return self.dot.group == 4 and bool(self.terms)

    @property
    def raw(self) -> Epilogue:
        """The epilogue that stores a sum as it is."""
        return Epilogue(self.epilogue.sources[0], self.epilogue.sources[:1])

    def group_columns(self, group: int) -> range:
        return range(group * self.columns, (group + 1) * self.columns)

    def across(self, x: View, width: int, step: int = 1) -> str | None:
        key = x.digits[COLUMN], width, step
        if key not in self._across:
            groups = map(self.group_columns, range(self.groups))
            ways = {across(x, columns, width, step) for columns in groups}
            self._across[key] = ways.pop() if len(ways) == 1 else None
        return self._across[key]

    def _view(self, operand: Operand, axes: list[tuple[int | None, int]]) -> View:
        found = view(operand, axes)
        return found._replace(origin=found.origin + (operand.buffer in self._odd))

    def _factor(self, term: Term, side: int) -> Factor:
        form, operand = self.form, (term.a, term.b)[side]
        shape, columns = operand.spec.layout.shape, self.groups * self.columns
        rows = [dim.b if side else dim.a for dim in form.rows]
        last = [form.columns.b, form.depth.b] if side else [None, form.depth.a]
        if self.lanewise and not side:
            last.reverse()
        axes = [(x, shape[x] if x and -x <= len(shape) else 1) for x in rows + last]
        axes[COLUMN] = axes[COLUMN][0], columns
        tables = Operand.tables(self.problem, operand.buffer)
        return Factor(*(self._view(x, axes) for x in (operand, *tables)))

    def _result(self, operand: Operand) -> View:
        axes = [(dim.dst, dim.size) for dim in self.form.rows]
        columns = self.form.columns.dst, self.groups * self.columns
        return self._view(operand, [*axes, columns, (None, 1)])

    def _candidates(self, dots: Sequence[Dot]) -> list[Dot]:
        integer = self.problem.integer and (self.terms or not self.problem.grouped)
        floats = [dot for dot in dots if dot.sum == "f32"]
        if integer and self.lanewise and self._within_bytes():
            # f32 sums 256 such products exactly, and in one instruction each.
            return [floats[-1]._replace(sum="s32")]
        return [dot for dot in dots if dot.sum == "s32"] if integer else floats

    def _within_bytes(self) -> bool:
        return all(x.data.bits <= 8 for x in (*self.a, *self.b))

    def _takes(self, dot: Dot) -> bool:
        if dot.group == 1:
            return True
        if self.lanewise or not self.terms:
            return False
        if dot.steps > 1 and (self.rows < 16 or self.form.depth.size < dot.depth):
            return False
        if dot.a == "bf16":
            return all(x.data.type == "bf16" and not x.scale for x in self.a + self.b)
        if not self._within_bytes():
            return False
        if self.grouped:
            starts = (k for t in self.terms for k in group_starts(t.a.spec, t.b.spec))
            return dot.group == 2 and not any(k % 2 for k in starts)
        return dot.group == 2 or self._can_centre_late()

    def _can_centre_late(self) -> bool:
        summed = [DEPTH, *(k for k, dim in enumerate(self.form.rows) if dim.b)]
        points = [x.zero_point for x in self.a if x.zero_point]
        return not (
            any(x.zero_point or x.data.type == "u8" for x in self.b)
            or (points and (len(self.a) > 1 or any(map(points[0].moves, summed))))
        )

    def _choose_b(self) -> None:
        """Read b where it lies if its strips are dense; and unless it is packed in
        the dot's own type, only if a copy would not pay."""
        self.copy_b, self.b_group, self.width = True, self.dot.group, self.dot.width
        if not self.terms:
            return
        if self._runs_along_k():
            self.lanes, self.copy_b, self.b_group = "k", False, self.dot.lanes
            # Of 12 registers for sums, as many as one row or one column can use.
            self.width = 8 if self.rows == 1 else 4
            self.dot = self.dot._replace(rows=6 if self.columns <= 2 else 3)
            return
        group = depth_group(self.b[0].data)
        few = self.rows <= FEW_ROWS and not self.lanewise
        for width in (self.dot.width, self.dot.lanes):
            if all(
                self._reads_b(term, b, group, width, few)
                for term, b in zip(self.terms, self.b, strict=True)
            ):
                self.copy_b, self.b_group, self.width = False, group, width
                return

    def _runs_along_k(self) -> bool:
        """As x @ w.T does for a few rows, and a matrix times a vector."""
        if self.dot.a != "f32" or self.lanewise or len(self.b) > 1:
            return False
        data, lanes, depth = self.b[0].data, self.dot.lanes, self.terms[0].depth
        return (
            (self.rows <= FEW_ROWS or self.columns <= FEW_COLUMNS)
            and depth_walk(data, 1) == (1, None)
            and depth % lanes == 0
            and depth >= 4 * lanes
            and self._unpacks(self.b[0], lanes)
        )

    def _unpacks(self, b: Factor, step: int) -> bool:
        """Whether registers can convert b: its scales must hold for whole steps."""
        runs = [run for table in b[1:] if table and (run := table_run(table))]
        return (
            all(run % step == 0 and run >= SHORTEST_RUN for run in runs)
            and (b.data.bits > 4 or self._in_whole_bytes(b.data, step))
            and (len(self.b) == 1 or not b.scale)
        )

    def _reads_b(
        self, term: Term, b: Factor, group: int, width: int, few: bool
    ) -> bool:
        dot, data = self.dot, b.data
        step = max(dot.depth, group)
        stride, run = depth_walk(data, group)
        if depth_group(data) != group or not self._in_steps(term, run, step):
            return False
        if self.across(data, width, group) != "dense" or (dot.steps > 1 and width < 32):
            return False
        tables = [x for x in b[1 + self.problem.integer :] if x]
        packed = 0 <= stride * data.bits <= 8 * PACKED_STEP
        if data.type == dot.b and group == dot.group and not tables:
            once = self.rows <= dot.rows
            return packed or once or self.lanewise or term.b.spec.nbytes <= SMALL_B
        if dot.a == "s16" and (few or (packed and self.rows <= WIDENED_ROWS)):
            return data.bits == 8 and group == 2 and not tables
        if not few or self.lanewise:
            return False
        whole = group == 1 or group * data.bits in (8, 16, 32)
        return dot.a == "f32" and whole and self._unpacks(b, step)

    def _in_whole_bytes(self, data: View, group: int) -> bool:
        axis = DEPTH if group > 1 else COLUMN
        pairs, *others = data.digits[axis]
        others += [d for ds in data.digits if ds is not data.digits[axis] for d in ds]
        strides = [d.stride for d in others if d.extent > 1]
        even = group if group > 1 else self.columns
        return pairs.stride == 1 and not np.any(
            np.array([data.origin, even, *strides]) % 2
        )

    def _reads_a(self, term: Term, a: Factor) -> bool:
        data, dot = a.data, self.dot
        centred = self.centres_late or not a.zero_point
        # A depthwise filter uses each element too little to repay a wider copy.
        readable = data.type == dot.a or (self.lanewise and data.type in ("s8", "u8"))
        if not readable or not (centred if self.problem.integer else not a.scale):
            return False
        sliding = (
            k for k, dim in enumerate(self.form.rows) if min(dim.taps, dim.size) > 1
        )
        if any(len(data.digits[k]) > 1 for k in sliding):
            return False
        if self.lanewise:
            return self.across(data, self.width) == "dense"
        stride, run = depth_walk(data, 1)
        return (stride == 1 or term.depth == 1) and self._in_steps(term, run, self.step)

    def _in_steps(self, term: Term, run: int | None, step: int) -> bool:
        """Whether whole steps read all of K and no padding. A jump in memory starts a
        new entry of the batch, which must not cut a group of an exact sum in two."""
        jumps = run is None or (run >= SHORTEST_RUN and not self.grouped)
        return jumps and term.depth % step == 0 == (run or 0) % step

    def _choose_result(self) -> None:
        """The epilogue runs on the registers if strips can load and store its operands.
        Otherwise the sums go to scratch memory, and a move finishes them."""
        self.fused = False
        for width in dict.fromkeys((self.width, min(self.width, self.dot.lanes))):
            ways = [x.bits >= 8 and self.across(x, width) for x in self.results]
            if (
                all(ways)
                and ways[0] == "dense"
                and (width >= 32 or self.dot.steps == 1)
            ):
                self.fused, self.width = True, width
                return

    def read(self, role: str, x: View) -> Read:
        if role == "b" and self.lanes == "k":
            return Read(role, x.type, "gather")
        if role in ("b", "old", "column_sums") or (role == "a" and self.lanewise):
            return Read(role, x.type, "dense")
        by_row = role != "source" or any(map(x.moves, range(len(self.form.rows))))
        if not x.moves(COLUMN):
            return Read(role, x.type, "dense" if role == "dst" else "broadcast", by_row)
        way = "dense" if x.slot == SCRATCH else self.across(x, self.width)
        return Read(role, x.type, way or "gather", by_row)  # type: ignore[arg-type]


def table_run(x: View) -> int | None:
    """How many k share an entry of a table; None if all do."""
    lowest, *higher = x.digits[DEPTH]
    if lowest.stride and x.moves(DEPTH):
        return 1
    return lowest.extent if higher else None


def depth_group(b: View) -> int:
    """How many k of one column lie together, where they are blocked."""
    lowest, *higher = b.digits[DEPTH]
    return lowest.extent if higher and lowest.stride == 1 else 1


def depth_walk(x: View, group: int) -> tuple[int, int | None]:
    """The elements from one group of k to the next, and for how many k that holds."""
    first, *higher = x.digits[DEPTH][group > 1 :] or x.digits[DEPTH]
    return first.stride, higher[0].place if higher else None


def _shift(stored: str, wanted: str) -> int:
    """What brings one byte type's range within another's."""
    (low, high), (lowest, highest) = (
        dtypes.integer_range(name) or (0, 0) for name in (stored, wanted)
    )
    return 128 if low < lowest else -128 if high > highest else 0
