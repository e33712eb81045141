"""What an inner loop is compiled for, and what it is called with."""

from typing import NamedTuple

from tilebook.backends.numba.jit import Words
from tilebook.backends.numba.subroutines import known
from tilebook.lowering.product.micro import Dot, Lanes, Micro


class Shape(NamedTuple):
    """The part of a Micro that its inner loop knows. All epilogues share that loop.

    A row of the tile is `vectors` registers, so row m starts at register m * vectors.
    """

    dot: Dot
    rows: int
    strips: int
    width: int
    a_type: str = "f32"
    b_type: str = "f32"
    b_group: int = 1
    lanes: Lanes = "columns"
    masked: bool = False
    prefetch: int = 0
    has_zero_points: bool = False  # of b

    @classmethod
    def of(cls, micro: Micro) -> "Shape":
        a, b, *tables = micro.factors
        return cls(
            micro.dot,
            micro.rows,
            micro.strips,
            micro.width,
            a.type,
            b.type,
            micro.b_group,
            micro.lanes,
            micro.masked,
            micro.prefetch,
            any(read.role == "b_zero_point" for read in tables),
        )

    @property
    def vectors(self) -> int:
        return self.strips * -(-self.width // self.dot.lanes)

    @property
    def registers(self) -> int:
        return self.rows * self.vectors

    @property
    def cells(self) -> int:
        """The sums of the tile."""
        return self.rows * self.strips * self.width

    @property
    def words(self) -> int:
        """The lanes of a that one step takes: several, if a lane of b has more k."""
        return max(self.b_group // self.dot.group, 1)

    @property
    def unroll(self) -> int:
        """Steps in a turn. The CPU predicts a loop's end only if it has few turns."""
        return 1 if self.masked or self.b_group > 4 else 4

    @property
    def pixels(self) -> int:
        """Those that three taps read, where the rows are neighbouring pixels."""
        return self.rows + 2


class Lines(NamedTuple):
    """Where a tile finds one factor during a run."""

    starts: Words  # an address for each row of a, or for each strip of b
    stride: int  # in bytes, from one step to the next
    columns: int  # how many may be read, if the shape is masked
    zero_points: Words  # an f32 for each column, if the shape has them


known(Dot, Micro, Shape)
