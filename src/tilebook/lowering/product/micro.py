"""What is compiled into a micro-kernel. Sizes, strides and addresses are not."""

from itertools import product
from typing import Literal, NamedTuple, TypeAlias

from tilebook.lowering.epilogue import Epilogue

Lanes: TypeAlias = Literal["columns", "channels", "k"]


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


class Read(NamedTuple):
    """One operand of the micro-kernel, and how a strip of columns finds it."""

    role: str
    type: str
    columns: Literal["dense", "broadcast", "gather"]
    by_row: bool = True  # if not, one load serves all rows of a tile


class Micro(NamedTuple):
    """A tile of `rows` by `strips` strips of `width` neighbouring columns.

    Its arguments are those of HEAD, an address for each of `results`, and then the
    batch: for each entry its depth in lanes, and an address for each of `factors`.
    An operand's element lies at that address plus the offsets of its row and its strip.
    The table of rows counts the tiles and lists, row by row, each operand's offset; so
    does that of strips, where a gathered operand then has an offset for each column.

    factors  a and b, unless the sum is empty. If there are scales (a_scale, b_scale),
             they apply to each entry's own sum. b_zero_point is taken from b.
    results  old, the sum of earlier passes, if there are any; column_sums and
             a_zero_point, to correct for an a that is not centred; then the operands
             of the epilogue, dst and sources, without the sum itself.
    """

    dot: Dot
    rows: int
    strips: int
    width: int
    factors: tuple[Read, ...]
    results: tuple[Read, ...]
    epilogue: Epilogue
    b_group: int  # how many k of one column lie together in b
    shift: int = 0  # what packing added to a, so that it has the dot's type
    # What the lanes of a register hold: columns, which share an element of a; channels
    # of a depthwise filter, each with its own; or k, to be added up at the end.
    lanes: Lanes = "columns"
    prefetch: bool = False
    packed: bool = False  # a strip's steps follow each other in b with no gap
    unroll: int = 1  # steps in one turn of the inner loop

    @property
    def step(self) -> int:
        """The k that one load of b holds."""
        return max(self.dot.depth, self.b_group)

    @property
    def lanes_a_turn(self) -> int:
        return self.unroll * self.step // self.dot.group

    @property
    def ways(self) -> int:
        """A sum waits four cycles for its last product. So a tile of under four
        registers, whose b has many k in a lane, shares those out among copies."""
        registers = self.rows * self.strips * -(-self.width // self.dot.lanes)
        return max(4 // registers, 1) if self.b_group == 8 else 1

    @property
    def cells(self) -> list[tuple[int, int]]:
        return list(product(range(self.rows), range(self.strips)))

    @property
    def in_groups(self) -> bool:
        """Whether each entry's sum is scaled on its own, and then added in f32."""
        scaled = any(read.role.endswith("scale") for read in self.factors)
        return scaled or self.dot.sum != self.epilogue.sources[0]

    def __str__(self) -> str:
        if not self.factors:
            return "an empty sum"
        b, dot = self.factors[1].type, self.dot
        tile = f"{self.rows} x {self.strips * self.width} sums of {dot.a} x {dot.b}"
        converted = f", from {b} in registers" * (b != dot.b)
        along = f", with lanes along {self.lanes}" * (self.lanes != "columns")
        return f"{tile} by {dot.instruction}{converted}{along}"


HEAD = ROWS, STRIPS, BATCH, B_STEP, PARAMETERS = range(5)
