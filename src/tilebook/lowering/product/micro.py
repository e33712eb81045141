"""What is compiled into a micro-kernel. Sizes, strides and addresses are not."""

from itertools import product
from typing import Literal, NamedTuple, TypeAlias

from tilebook.lowering.epilogue import Epilogue

# What the lanes of a register hold: columns, which share an element of a; channels of
# a depthwise filter, each with its own; or k, to be added up at the end.
Lanes: TypeAlias = Literal["columns", "channels", "k"]

# What the kernels' tables of offsets have room for.
MOST_ROWS = 2048  # of a block
MOST_COLUMNS = 4096  # of a task
MOST_INDICES = 8192  # the taps times the k of a pass; the rows of a in a copy


class Dot(NamedTuple):
    """An instruction that adds, to each 32-bit lane, the products of a few k."""

    instruction: str
    a: str
    b: str
    sum: str
    group: int  # the elements of a, or of b, that fill a lane
    lanes: int  # of a register
    rows: int  # of the largest tile,
    vectors: int  # and the registers that hold one of its rows
    steps: int = 1  # the lanes of depth that it takes at once: 16 for AMX

    @property
    def width(self) -> int:
        return self.lanes * self.vectors

    @property
    def depth(self) -> int:
        return self.group * self.steps

    @property
    def is_amx(self) -> bool:
        return self.steps > 1

    @property
    def takes_bytes(self) -> bool:
        return self.b == "s8"


class Read(NamedTuple):
    """One operand of the micro-kernel, and how a strip of columns finds it."""

    role: str
    type: str
    columns: Literal["dense", "broadcast", "gather"]
    by_row: bool = True  # if not, one load serves all rows of a tile


class Micro(NamedTuple):
    """A micro-kernel: a tile of `rows` by `strips` strips of `width` columns each.

    factors  a and b. If there are scales (a_scale, b_scale), they apply to each run's
             own sum. b_zero_point is taken from b.
    results  sums, which wait there between passes; a_zero_point, if a is multiplied as
             it is stored; and if the kernel runs the epilogue, its dst and sources.
    """

    dot: Dot
    rows: int
    strips: int
    width: int
    factors: tuple[Read, ...]
    results: tuple[Read, ...]
    epilogue: Epilogue
    b_group: int  # how many k of one column lie together in b
    column_step: int  # the table of columns has an offset for every so many
    lanes: Lanes = "columns"
    masked: bool = False  # it takes fewer columns too, as it always takes fewer rows
    gapless: bool = False  # whether a strip's steps follow each other in b
    prefetch: int = 0  # bytes ahead in b, or in a depthwise a, if that comes from afar
    integer: bool = False  # whether the factors are
    shift: int = 0  # what packing added to a, so that it has the dot's type
    scales_runs: bool = False  # each run's sum is scaled on its own, and added in f32

    @property
    def columns(self) -> int:
        return self.strips * self.width

    @property
    def step(self) -> int:
        """The k that one step of the inner loop takes."""
        return max(self.dot.depth, self.b_group)

    @property
    def corrects(self) -> bool:
        """Whether the sums are of a shifted a, or of one that has a zero point."""
        return bool(self.shift) or any(x.role == "a_zero_point" for x in self.results)

    @property
    def cells(self) -> list[tuple[int, int]]:
        return list(product(range(self.rows), range(self.strips)))
