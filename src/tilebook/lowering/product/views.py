"""A product's operands as matrices. A *view* says where one of them lies in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Literal, NamedTuple

from tilebook.core import dtypes
from tilebook.core.building import cached_property
from tilebook.core.layout import Digit
from tilebook.lowering import Declined
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.operand import Operand
from tilebook.lowering.product.contraction import contraction, product_epilogue
from tilebook.problems.product import Product, group_sizes, have_offsets

SCRATCH = -1  # in place of a buffer: the thread's own memory
LONGEST_STEP = 4  # between elements, for one load to get a vector of them
Digits = tuple[Digit, ...]
STILL: Digits = (Digit(1, 1, 0),)  # along an axis that an operand lacks
_Along = tuple[int | None, int]  # an operand's own axis for some index, and its size
_LACKING: _Along = None, 1


class Axis(NamedTuple):
    """One of the axes that number the rows, such as an image's height. Along it, row r
    and tap t read a at `r * stride + t * dilation - before`, if that is in `length`."""

    size: int
    length: int
    taps: int = 1
    stride: int = 1
    dilation: int = 0  # for an axis that has no taps
    before: int = 0
    is_batch: bool = False  # each index has a b of its own

    def reach(self, rows: int, taps: int) -> int:
        """How many indices of a lie between the first and the last that are read."""
        return (rows - 1) * self.stride + (taps - 1) * self.dilation + 1

    @property
    def has_padding(self) -> bool:
        return (
            self.before > 0
            or self.reach(self.size, self.taps) - self.before > self.length
        )


class View(NamedTuple):
    """An element lies at `origin`, plus what the digits of each index add."""

    buffer: int
    type: str
    bits: int  # of an element
    origin: int
    rows: tuple[Digits, ...]  # for each Axis; b's go by its taps
    columns: Digits
    depth: Digits


class Factor(NamedTuple):
    data: View
    scale: View | None = None
    zero_point: View | None = None
    offset: View | None = None  # only in a float product, whose packers add it


class Term(NamedTuple):
    a: Factor
    b: Factor
    depth: int
    # Where an integer sum is `grouped`, a new stretch starts at each multiple of these.
    stretches: tuple[int, ...] = ()


@dataclass(frozen=True)
class Matrices:
    """With several groups, group g has columns of its own, and reads a from the depth
    g * depth on. In a `depthwise` product, each column has its own column of a."""

    axes: tuple[Axis, ...]
    columns: int  # of one group
    groups: int
    depthwise: bool
    terms: tuple[Term, ...]  # an empty sum has one, of depth 0
    integer: bool
    epilogue: Epilogue
    results: tuple[View, ...]  # dst, and then what the epilogue reads beside the sum

    @cached_property
    def rows(self) -> int:
        """How many share one b."""
        return prod(axis.size for axis in self.axes if not axis.is_batch)

    @cached_property
    def batch(self) -> int:
        return prod(axis.size for axis in self.axes if axis.is_batch)

    @cached_property
    def taps(self) -> int:
        return prod(axis.taps for axis in self.axes)


def matrices(problem: Product) -> Matrices:
    if problem.integer and have_offsets(problem.factors):
        raise Declined("b has offsets, which the micro-kernel does not add to its sums")
    form = contraction(problem)
    depthwise = form.groups > 1 and form.columns.size == form.depth.size == 1
    groups, columns = 1 if depthwise else form.groups, form.groups * form.columns.size
    axes = [Axis(x.size, x.size, is_batch=True) for x in form.batch]
    a_rows = [(x.a, x.size) for x in form.batch]
    b_rows = [(x.b, x.size) for x in form.batch]
    dst_rows = [(x.dst, x.size) for x in form.batch]
    for x in form.rows:
        axis = Axis(x.size, x.size)
        if x.a is not None and x.b is not None:  # it has taps
            length = form.terms[0].a.spec.layout.shape[x.a]
            axis = Axis(x.size, length, x.taps, x.stride, x.dilation, x.before)
        if x.size > 1 or x.taps > 1 or axis.has_padding:
            axes.append(axis)
            a_rows.append((x.a, axis.length))
            b_rows.append((x.b, x.taps))
            dst_rows.append((x.dst, x.size))

    terms = []
    for a, b, depth in form.terms:
        if a.spec.layout.span and depth:
            channels = form.depth.a, form.groups * depth
            of_a = (channels, _LACKING) if depthwise else (_LACKING, channels)
            of_b = (form.columns.b, columns), (form.depth.b, depth)
            factors = (
                _factor(problem, a, a_rows, *of_a),
                _factor(problem, b, b_rows, *of_b),
            )
            stretches = {*group_sizes(a.spec, b.spec)} if problem.grouped else ()
            terms.append(Term(*factors, depth, tuple(sorted(stretches))))
    if not terms:
        nothing = Factor(View(0, "f32", 32, 0, (STILL,) * len(axes), STILL, STILL))
        terms, depthwise = [Term(nothing, nothing, 0)], False
        axes = [Axis(x.size, x.size) for x in axes]  # however many taps it had
    epilogue, (dst, _, *sources) = product_epilogue(problem, form)
    of_dst = dst_rows, (form.columns.dst, columns), _LACKING
    results = tuple([_view(x, *of_dst) for x in (dst, *sources)])
    sizes = tuple(axes), columns // groups, groups, depthwise
    return Matrices(*sizes, tuple(terms), problem.integer, epilogue, results)


def _factor(problem: Product, x: Operand, *sides: Any) -> Factor:
    tables = {str(y.role): _view(y, *sides) for y in Operand.tables(problem, x.buffer)}
    return Factor(_view(x, *sides), **tables)


def _view(x: Operand, rows: Sequence[_Along], columns: _Along, depth: _Along) -> View:
    name, of_rows = x.type, tuple([x.digits(*along) for along in rows])
    digits = of_rows, x.digits(*columns), x.digits(*depth)
    return View(x.buffer, name, dtypes.BITS[name], x.origin, *digits)


def in_scratch(
    name: str, extents: Sequence[int], pitch: int, columns: Digits, depth: Digits
) -> View:
    """Rows that follow each other, `pitch` elements apart.

    >>> [digit.stride for (digit,) in in_scratch("f32", [2, 3], 10, STILL, STILL).rows]
    [30, 10]
    """
    rows: tuple[Digits, ...] = ()
    for extent in reversed(extents):
        rows = ((Digit(1, extent, pitch),), *rows)
        pitch *= extent
    return View(SCRATCH, name, dtypes.BITS[name], 0, rows, columns, depth)


def moves(digits: Digits) -> bool:
    for digit in digits:  # noqa: SIM110  `any` takes three times as long
        if digit.stride and digit.extent > 1:
            return True
    return False


def depth_group(b: View) -> int:
    """How many k of one column lie together, where they are blocked."""
    lowest, *higher = b.depth
    return lowest.extent if higher and lowest.stride == 1 else 1


class Walk(NamedTuple):
    """A walk along k, a group of k at a time."""

    stride: int
    run: int | None  # the k after which it has to jump; None if it never does


def depth_walk(x: View, group: int = 1) -> Walk:
    first, *higher = x.depth[1:] if group > 1 and len(x.depth) > 1 else x.depth
    return Walk(first.stride, higher[0].place if higher else None)


def table_run(table: View) -> int | None:
    """How many k share a scale or a zero point; None if all do."""
    if not moves(table.depth):
        return None
    lowest = table.depth[0]
    return 1 if lowest.stride else lowest.extent


def across(
    m: Matrices, x: View, width: int, group: int = 1
) -> Literal["dense", "broadcast", "gather"]:
    """How a strip of `width` columns finds a view: as neighbours, which lie `group`
    elements apart; as one element for all; or one by one."""
    if not moves(x.columns):
        return "dense" if m.columns == 1 else "broadcast"
    lowest, *higher = x.columns
    aligned = lowest.extent % width == 0 and (m.groups == 1 or m.columns % width == 0)
    whole = lowest.extent % m.columns == 0 or lowest.extent >= m.groups * m.columns
    if m.columns == 1 or not higher or aligned or whole:  # no strip crosses a block
        if m.columns == 1 or lowest.stride == group:
            return "dense"
        if lowest.stride == 0:
            return "broadcast"
    return "gather"
