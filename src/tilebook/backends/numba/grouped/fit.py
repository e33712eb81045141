"""Whether the kernels can take a product, and in what layout they need its weights."""

from math import prod
from typing import NamedTuple

from tilebook.backends.numba.grouped.block import MOST_DEPTH, PIECE, WIDTH
from tilebook.backends.numba.grouped.strip import DOT_BYTES, SHIFTS, Form
from tilebook.backends.numba.product import levels
from tilebook.core.tags import Blocks
from tilebook.lowering import Declined, Unrelated
from tilebook.lowering.operand import Operand
from tilebook.problems.product import Product, group_sizes
from tilebook.simd._emit import dots

FEW_ROWS = 16  # more rows of floats repay the five loops' copy of the weights' values
_CURE_A = 'Make it with tb.quantize(x, "s8", block=(1, 32))'
_CURE_B = "Give the weights groups of 32 along K, in each column"


class Fit(NamedTuple):
    """A product that the kernels can take, once its weights are packed."""

    form: Form
    rows: int
    depth: int
    columns: int
    stretch: int
    a: Operand
    a_scale: Operand | None  # unless a is multiplied as floats
    b: Operand
    tables: list[Operand]  # of b

    def group(self, table: Operand) -> int:
        """How many k share a number of the table."""
        along_k = table.block[-1 if table is self.a_scale else 0]
        return min(along_k or self.depth, self.depth)

    def log(self, table: Operand) -> int:
        """Stretch s has the table's number s >> log."""
        return (-(-self.group(table) // self.stretch) - 1).bit_length()

    def blocks(self, x: Operand) -> Blocks:
        """Of the strips in which the kernels read the weights, or a table of theirs."""
        return ((1, WIDTH), (0, 32 // self.form.bits)) if x is self.b else ((1, WIDTH),)

    def is_packed(self, x: Operand) -> bool:
        """Whether the kernels can read it where it lies. Its strips may be any distance
        apart, as in a slice along K."""
        layout, blocks = x.spec.layout, self.blocks(x)
        return (
            (layout.shape[1], layout.inner_blocks) == (self.columns, blocks)
            and layout.strides[0] == prod(size for _, size in blocks)
            and not x.spec.skip
        )


def fit(problem: Product) -> Fit:
    """Check the types, the sizes and the groups. `Fit.is_packed` checks the layouts."""
    widened, a, b = _widened(problem), Operand.of(problem, 1), Operand.of(problem, 2)
    tables, a_scale = Operand.tables(problem, 2), None
    if widened != "f32":
        if a.type != "s8" or a.spec.roles != ("scale",):
            raise Declined(f"a is not s8 with scales and no zero points. {_CURE_A}")
        (a_scale,) = Operand.tables(problem, 1)
    if b.type not in SHIFTS[DOT_BYTES] or not tables:
        raise Declined("b is not 4 or 8 bits with scales. Make it with tb.quantize")
    if len(b.spec.layout.shape) != 2:
        raise Declined("b is not one matrix. Multiply by one (K, N) at a time")
    depth, columns = b.spec.layout.shape
    if depth > MOST_DEPTH:
        raise Declined(f"K={depth:,} is over {MOST_DEPTH:,}. Split the sum in parts")
    if any(x.block[1] != 1 and x.spec.layout.shape[1] > 1 for x in tables):
        raise Declined(f"some columns of b share their scales. {_CURE_B}")
    _check_level()
    form = Form(widened, b.type, **{str(x.role): x.type for x in tables})
    sizes = _rows(problem), depth, columns
    return _with_stretch(Fit(form, *sizes, 0, a, a_scale, b, tables))


def _rows(problem: Product) -> int:
    return prod(problem.dst.layout.shape[:-1])


def _widened(problem: Product) -> str:
    """The type in which weights are multiplied."""
    a, b = Operand.of(problem, 1), Operand.of(problem, 2)
    depth = a.spec.layout.shape[-1]
    if not (problem.dst.layout.span and b.spec.layout.span):
        raise Unrelated
    if problem.grouped:
        if min(group_sizes(a.spec, b.spec)) < min(PIECE, depth):
            raise Unrelated  # the five loops say what is wrong with that
        return DOT_BYTES
    if b.type == "f4_e2m1":
        # By definition this is a product of floats. Integer dots round differently, but
        # stay within its error bound unless the sum is short.
        only_scales = a.spec.roles == b.spec.roles == ("scale",)
        if a.type == "s8" and only_scales and depth >= PIECE:
            return DOT_BYTES
    elif b.spec.has_offset and _rows(problem) <= FEW_ROWS:
        return "f32"
    raise Unrelated


def _check_level() -> None:
    """These kernels use the best instructions that the CPU has. So they must decline
    if the user has capped the instruction set below that."""
    level = levels.level()
    has_dot = any(dot.takes_bytes for dot in level.dots)
    if (level.dots[-1].width, has_dot) != (WIDTH, dots.HAS_BYTE_DOT):
        raise Declined(f"{levels.CAP} allows only {level.name}. Unset it")


def _with_stretch(x: Fit) -> Fit:
    tables = [*x.tables, x.a_scale] if x.a_scale else x.tables
    groups = {x.group(table) for table in tables} - {x.depth}
    x = x._replace(stretch=min(groups, default=x.depth + -x.depth % PIECE))
    if x.stretch % PIECE:
        raise Declined(f"a group of {x.stretch} is no multiple of {PIECE}. {_CURE_B}")
    for table in tables:
        if (group := x.group(table)) not in (x.depth, x.stretch << x.log(table)):
            raise Declined(
                f"a group of {group} is not {x.stretch} times a power of two. Use one "
                "size of group for a and b"
            )
    return x
