"""How to multiply: with which instruction, and which factors to copy first."""

from collections.abc import Sequence
from typing import NamedTuple

from tilebook.core import dtypes
from tilebook.lowering.product.micro import Dot, Lanes
from tilebook.lowering.product.views import (
    Matrices,
    Term,
    View,
    across,
    depth_group,
    depth_walk,
    moves,
    table_run,
)

FEW_ROWS = 16  # up to here b is used so little that a copy of it does not pay
FEW_COLUMNS = 4
WIDENED_ROWS = 256  # nor does a copy of packed bytes as 16-bit numbers
SMALL_B = 32 << 10  # bytes: it stays in the first cache, whatever its strides
PACKED_STEP = 256  # bytes from one k to the next, at most, in a b that is packed
SHORTEST_RUN = 8  # of k, between two jumps in memory
EXACT_IN_F32 = 2**24
EXACT_IN_BF16 = ("bf16", "s8", "u8", "s4", "u4", "f8_e4m3", "f8_e5m2", "f4_e2m1")


class Method(NamedTuple):
    """How one term is multiplied."""

    dot: Dot
    lanes: Lanes
    width: int  # of a strip of columns
    b_group: int  # how many k of one column lie together in b
    step: int  # the k that one step of the inner loop takes
    copies_a: bool
    copies_b: bool
    scales_runs: bool  # the micro-kernel scales the sum of each run along k


def choose_method(m: Matrices, term: Term, dots: Sequence[Dot]) -> Method:
    """The fastest instruction that gives the right sums. With few rows, copying b
    costs more than multiplying, so a slower one wins if it reads b where it lies."""
    right = (dot for dot in dots if _is_right(m, term, dot))
    best = next(right)
    method = _b_in_place(m, term, best)
    if not method and m.rows <= (best.rows if term.b.data.type == best.b else FEW_ROWS):
        method = next(filter(None, (_b_in_place(m, term, dot) for dot in right)), None)
    group = 1 if m.depthwise else best.group
    return method or _method(m, term, best, best.width, group, copies_b=True)


def _method(
    m: Matrices, term: Term, dot: Dot, width: int, group: int, copies_b: bool
) -> Method:
    lanes: Lanes = "channels" if m.depthwise else "columns"
    step, scales_runs = max(dot.depth, group), bool(term.stretches)
    if term.b.scale and not m.integer:  # unless the scales go into the copy
        scales_runs = not (copies_b and dot.b == "f32")
    copies_a = not _a_in_place(m, term, dot, width, step)
    return Method(dot, lanes, width, group, step, copies_a, copies_b, scales_runs)


def _is_right(m: Matrices, term: Term, dot: Dot) -> bool:
    a, b = term.a, term.b
    if dot.is_amx and (m.rows < dot.lanes or term.depth < dot.depth):
        return False  # most of a tile would be empty
    if any(length % dot.depth for length in term.stretches if length < term.depth):
        return False
    if dot.a == "f32":
        return not m.integer or _f32_is_exact(m, term)
    if dot.a == "bf16":
        return not m.integer and not m.depthwise and _bf16_is_exact(term, dot)
    if not m.integer or dot.a == "s32":  # which is slower than f32
        return m.integer and not _f32_is_exact(m, term)
    if max(a.data.bits, b.data.bits) > 8:
        return False
    if not dot.takes_bytes:
        return not m.depthwise or dot.instruction != "mul"
    # These multiply a as it is stored, and correct the sum for its zero point later.
    if b.zero_point or b.data.type == "u8":
        return False
    if m.depthwise:
        return not dot.is_amx and not corrects_a(term, dot)
    if dot.is_amx and term.stretches:
        return False
    if term.stretches:
        return not a.zero_point and not shift_of(a.data.type, dot)
    return not (a.zero_point and _changes_along_the_sum(m, a.zero_point))


def _changes_along_the_sum(m: Matrices, table: View) -> bool:
    taps = zip(table.rows, m.axes, strict=True)
    return moves(table.depth) or any(moves(x) and axis.dilation for x, axis in taps)


def _f32_is_exact(m: Matrices, term: Term) -> bool:
    """Whether no sum of these integers can outgrow the whole numbers of f32."""
    largest = min(term.stretches, default=m.taps * term.depth)
    for x in (term.a, term.b):
        largest *= 2**x.data.bits + (256 if x.zero_point else 0)
    if term.stretches and term.b.zero_point:  # it may only change between two sums
        run = table_run(term.b.zero_point)
        if run and all(run % length for length in term.stretches):
            return False
    return largest <= EXACT_IN_F32


def _bf16_is_exact(term: Term, dot: Dot) -> bool:
    """bf16 holds narrow weights, but not times their scales, which go on the sums."""
    a, b = term.a, term.b
    if a.data.type != "bf16" or a.scale or b.offset or b.data.type not in EXACT_IN_BF16:
        return False
    if not b.scale:
        return True
    run = table_run(b.scale) or 2 * SHORTEST_RUN
    wide_range = b.zero_point and b.data.bits > 4
    return not (dot.is_amx or wide_range or run % 2 or run < 2 * SHORTEST_RUN)


def shift_of(stored: str, dot: Dot) -> int:
    """What brings a byte type's range within that of the instruction's a."""
    if not dot.takes_bytes:
        return 0
    (low, high), (lowest, highest) = (
        dtypes.integer_range(name) or (0, 0) for name in (stored, dot.a)
    )
    return 128 if low < lowest else -128 if high > highest else 0


def _b_in_place(m: Matrices, term: Term, dot: Dot) -> Method | None:
    """The method that reads b where it lies, if it can and a copy would not pay."""
    b = term.b.data
    if term.b.offset:
        return None
    if _runs_along_k(m, term, dot):
        width = 1 if m.columns == 1 else 8 if m.rows == 1 else 4
        return _method(m, term, dot, width, dot.lanes, False)._replace(lanes="k")
    group = 1 if m.depthwise else depth_group(b)
    if not _is_worth_reading(m, term, dot, group):
        return None
    for width in (dot.width,) if dot.is_amx else (dot.width, dot.lanes):
        if across(m, b, width, group) == "dense":
            return _method(m, term, dot, width, group, copies_b=False)
    return None


def _runs_along_k(m: Matrices, term: Term, dot: Dot) -> bool:
    """As x @ w.T does for a few rows, and a matrix times a vector."""
    return (
        dot.a == "f32"
        and not m.depthwise
        and (m.rows <= FEW_ROWS or m.columns <= FEW_COLUMNS)
        and depth_walk(term.b.data) == (1, None)
        and term.depth % dot.lanes == 0
        and term.depth >= 4 * dot.lanes
        and _unpacks_in_registers(m, term, dot.lanes)
    )


def _is_worth_reading(m: Matrices, term: Term, dot: Dot, group: int) -> bool:
    b, step = term.b.data, max(dot.depth, group)
    has_tables = term.b.zero_point or (term.b.scale and not m.integer)
    if m.depthwise:
        return not has_tables and b.bits >= 8
    stride, run = depth_walk(b, group)
    # An integer a that is padded with zeros cancels whatever pads the last group of b.
    zeros_cancel = m.integer and step == group and not corrects_a(term, dot)
    if (term.depth % step and not zeros_cancel) or not _jumps_seldom(term, run, step):
        return False
    if dot.is_amx and m.columns % dot.lanes and not has_whole_registers(m, b, dot):
        return False
    packed = 0 <= stride * b.bits <= 8 * PACKED_STEP
    if b.type == dot.b and group == dot.group and not has_tables:
        small = m.taps * term.depth * m.columns * b.bits <= 8 * SMALL_B
        return packed or small or m.rows <= max(dot.rows, FEW_ROWS)
    if dot.a == "s16" and m.rows <= (WIDENED_ROWS if packed else FEW_ROWS):
        return b.bits == 8 and group == 2 and not has_tables
    return (
        dot.a == "f32"
        and m.rows <= FEW_ROWS
        and (group == 1 or group * b.bits in (8, 16, 32))
        and _unpacks_in_registers(m, term, step)
    )


def corrects_a(term: Term, dot: Dot) -> bool:
    """Whether sums must be corrected by those of b's columns: the sum of (a - z) * b
    is the sum of a * b, less z times the sum of b."""
    return dot.takes_bytes and bool(
        term.a.zero_point or shift_of(term.a.data.type, dot)
    )


def has_whole_registers(m: Matrices, b: View, dot: Dot) -> bool:
    """Whether padding follows the last column, so that loads need no mask."""
    lowest, *higher = b.columns
    return m.groups == 1 and bool(higher) and lowest.extent % dot.lanes == 0


def _unpacks_in_registers(m: Matrices, term: Term, step: int) -> bool:
    """Scales must hold for whole steps, and four-bit values come in whole bytes."""
    b = term.b.data
    runs = [table_run(table) for table in term.b[1:] if table]
    runs += [length for length in term.stretches if length < term.depth]
    if any(run and (run % step or run < SHORTEST_RUN) for run in runs):
        return False
    if b.bits > 4:
        return True
    (pairs, *others), rest = (b.depth, b.columns) if step > 1 else (b.columns, b.depth)
    others += [digit for digits in (*b.rows, rest) for digit in digits]
    numbers = [digit.stride for digit in others if digit.extent > 1]
    numbers += b.origin, step if step > 1 else m.columns
    return pairs.stride == 1 and not any(number % 2 for number in numbers)


def _jumps_seldom(term: Term, run: int | None, step: int) -> bool:
    """A jump in memory starts a new run, which must not cut an exact sum in two."""
    return run is None or (
        run >= SHORTEST_RUN and run % step == 0 and not term.stretches
    )


def _a_in_place(m: Matrices, term: Term, dot: Dot, width: int, step: int) -> bool:
    a = term.a
    if a.zero_point and not dot.takes_bytes:
        return False
    if a.scale and not m.integer:
        return False
    for digits, axis in zip(a.data.rows, m.axes, strict=True):
        if len(digits) > 1 and axis.size > 1 and axis.taps > 1:
            return False  # a tap must add the same offset for every row
    if m.depthwise:  # each element is used too little to repay a wider copy
        return a.data.bits >= 8 and across(m, a.data, width) == "dense"
    stride, run = depth_walk(a.data)
    return (
        a.data.type == dot.a
        and (stride == 1 or term.depth == 1)
        and term.depth % step == 0
        and _jumps_seldom(term, run, step)
    )
