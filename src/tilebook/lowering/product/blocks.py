"""Cut a product into blocks: a block of b stays in the second cache while rows of a
stream past it. The cuts along the sum depend on the problem and the caches alone, so
that the number of threads cannot change a result."""

from collections.abc import Sequence
from math import gcd, lcm, prod
from typing import NamedTuple

from tilebook.lowering.product.method import FEW_ROWS, PACKED_STEP, Method
from tilebook.lowering.product.micro import MOST_INDICES, MOST_ROWS, Dot
from tilebook.lowering.product.views import Axis, Matrices, Term, depth_walk, table_run

WORD = 4  # bytes of one lane
STRIDED_STEPS = 8  # rows of an unpacked b that are read side by side, at least
FAR_BYTES = 16 << 20  # an a and a result so large come from memory
SHORT_SUM = 256  # products
TASK_PRODUCTS = 100_000  # a few microseconds


class Machine(NamedTuple):
    dots: tuple[Dot, ...]  # the fastest first
    first_cache: int  # bytes, of one core
    second_cache: int
    threads: int

    @property
    def room_for_a(self) -> int:
        return self.second_cache // 8

    @property
    def room_for_b(self) -> int:
        return self.second_cache // 4

    @property
    def room_for_sums(self) -> int:
        return self.second_cache


class Cut(NamedTuple):
    """`size` indices in nearly equal parts, which start at multiples of `unit`.

    >>> cut(100, most=40, unit=16), cut(100, most=40, unit=16).longest
    (Cut(size=100, parts=4, unit=16), 32)
    """

    size: int
    parts: int = 1
    unit: int = 1

    @property
    def units(self) -> int:
        return -(-self.size // self.unit)

    @property
    def longest(self) -> int:
        if self.parts == 1:
            return self.size
        return min(-(-self.units // self.parts) * self.unit, self.size)


def cut(size: int, most: int, unit: int = 1) -> Cut:
    """Into as few parts as hold `most` indices each, or else one unit."""
    if size <= most:
        return Cut(size, 1, unit)
    return Cut(size, -(-size // (max(most // unit, 1) * unit)), unit)


class Passes(NamedTuple):
    """How one term's sum is cut. A pass takes a part of the taps and of the depth."""

    taps: tuple[Cut, ...]
    depth: Cut
    piece: int  # no factor jumps in memory, and no scale changes, within so many k

    @property
    def total(self) -> int:
        return prod(x.parts for x in self.taps) * self.depth.parts

    @property
    def most_taps(self) -> int:
        return prod(x.longest for x in self.taps)


def cut_sum(m: Matrices, term: Term, method: Method, machine: Machine) -> Passes:
    most = min(_pass_depth(m, term, method, machine), MOST_INDICES)
    sliding = prod(axis.taps for axis in m.axes if axis.size > 1)
    if sliding > 1:  # taps share rows of a. 3 x 3 of them get a round number of k each
        most = min(most * 9 // 4, MOST_INDICES)
    # A filter keeps its taps together, since they read the same rows of a.
    deepest = max(most // sliding, min(most, 64 * method.dot.group))
    piece = _piece(m, term, method)
    if term.stretches:  # an exact sum is not cut
        unit = min(term.stretches)
    else:
        piece = gcd(piece, 256) if piece > deepest else piece
        unit = lcm(piece or min(deepest, 32), method.step)
    depth = cut(term.depth, deepest, unit)

    line = _line_of_a(m, depth, method)
    room = min(machine.room_for_a // line, MOST_INDICES) if method.copies_a else None
    count = most // max(depth.longest, method.step)
    if term.stretches and depth.parts > 1:  # the stretches are added in order
        count = 1
    taps = []
    for axis in reversed(m.axes):
        longest = max(count, 1)
        if room is not None and axis.dilation:  # a copy holds the gaps of taps too
            longest = min(longest, max(room - 1, 0) // axis.dilation + 1)
        taps.append(part := cut(axis.taps, longest))
        count = count // axis.taps if part.parts == 1 else 1
        room = room and room // axis.reach(1, part.longest)
    return Passes(tuple(reversed(taps)), depth, piece or depth.longest)


def _piece(m: Matrices, term: Term, method: Method) -> int:
    """0 if the micro-kernel can walk all of the depth in one go."""
    lengths: list[int | None] = [*term.stretches]
    if not method.copies_b:
        lengths.append(depth_walk(term.b.data, method.b_group).run)
        lengths.append(term.b.zero_point and table_run(term.b.zero_point))
    if term.b.scale and scales_runs(m, term, method):
        lengths.append(table_run(term.b.scale))
    piece = gcd(*(length for length in lengths if length and length < term.depth))
    if not method.copies_a and (run := depth_walk(term.a.data).run):
        piece = gcd(piece, run, term.depth if m.groups > 1 else 0)
    return 1 if m.depthwise else piece


def scales_runs(m: Matrices, term: Term, method: Method) -> bool:
    """Whether the micro-kernel applies scales, to the sum of each run along k."""
    if m.integer:
        return bool(term.stretches)
    in_the_copy = method.copies_b and method.dot.b == "f32"
    return bool(term.b.scale) and not in_the_copy


def _pass_depth(m: Matrices, term: Term, method: Method, machine: Machine) -> int:
    """A tile's rows of a fit the first cache, and one strip of b its room."""
    dot = method.dot
    words = machine.room_for_b // (WORD * dot.width)
    if not dot.is_amx:  # whose 32 rows come from the second cache in any case
        words = min(words, 3 * machine.first_cache // (4 * WORD * dot.rows))
    words = 1 << min(words, 1024).bit_length() - 1
    if method.lanes == "k":
        one_tile = m.rows <= dot.rows and m.columns <= method.width
        return MOST_INDICES if one_tile or m.rows == 1 else 2 * words
    if method.copies_b or m.rows > FEW_ROWS:
        # A shallower block of b is wider, so that a is copied, or fetched, less often.
        if method.copies_a:
            return words * dot.group // 2
        is_far = m.rows * term.depth * term.a.data.bits >= 8 * 8 * machine.second_cache
        deepest = words * dot.group
        return deepest // 4 if is_far and term.depth >= 2 * deepest else deepest
    if is_strided(m, term, method, machine):
        return max(dot.lanes, STRIDED_STEPS) * min(m.rows, 2) * method.step
    return MOST_INDICES if m.rows <= dot.rows else words * dot.group


def is_strided(m: Matrices, term: Term, method: Method, machine: Machine) -> bool:
    """Whether b is large, and read where it lies although it is not packed."""
    b = term.b.data
    return (
        not method.copies_b
        and method.lanes == "columns"
        and abs(depth_walk(b, method.b_group).stride) * b.bits > 8 * PACKED_STEP
        and m.taps * term.depth * m.columns * b.bits > 8 * machine.first_cache
    )


def waits_for_memory(m: Matrices, term: Term) -> bool:
    """Whether a and the result outgrow the caches, with little work on each."""
    depth = m.columns if m.depthwise else term.depth
    bits = prod(axis.length for axis in m.axes) * depth * term.a.data.bits
    bits += m.batch * m.rows * m.columns * m.results[0].bits
    return m.groups * bits > 8 * FAR_BYTES and m.taps * term.depth <= SHORT_SUM


def padded(depth: Cut, method: Method) -> int:
    """The most k of a pass, in whole steps."""
    return -(-depth.longest // method.step) * method.step


def _line_of_a(m: Matrices, depth: Cut, method: Method) -> int:
    """The bytes that one row takes in a copy of a."""
    if m.depthwise:
        return WORD * depth.longest * min(m.columns, method.dot.width)
    return WORD * padded(depth, method) // method.dot.group


def widest_block(
    m: Matrices, term: Term, method: Method, passes: Passes, machine: Machine
) -> int:
    """The most columns that one task should take."""
    if m.depthwise and method.copies_a:
        return method.dot.width
    if not method.copies_b and m.rows <= method.dot.rows:
        return m.columns  # no part of b is used twice
    words = passes.most_taps * padded(passes.depth, method)
    words //= 1 if m.depthwise else method.dot.group
    # A wider block means fewer copies of a.
    return machine.room_for_b * (2 if method.copies_a else 1) // (WORD * words)


class Tasks(NamedTuple):
    """A task is a part of the columns, in a *stack* of blocks of rows."""

    columns: Cut
    rows: tuple[Cut, ...]
    stacks: Cut  # of the blocks that share one b

    @property
    def extents(self) -> list[int]:
        """Of the largest block of rows."""
        return [x.longest for x in self.rows]

    @property
    def block_rows(self) -> int:
        return prod(self.extents)


class Copy(NamedTuple):
    """What limits a block of rows, if a is copied."""

    taps: tuple[Cut, ...]
    most_rows: int  # of a


def copy_of_a(m: Matrices, method: Method, passes: Passes, machine: Machine) -> Copy:
    rows = machine.room_for_a // _line_of_a(m, passes.depth, method)
    return Copy(passes.taps, min(rows, MOST_INDICES))


def cut_result(
    m: Matrices,
    columns: Cut,
    tallest: int,
    tile_rows: int,
    copies: Sequence[Copy],
    threads: int,
    by_columns: bool,
) -> Tasks:
    """Start from the largest tasks that the caches allow. While there are few, cut them
    further, until each thread gets as many as the others: along the longer side, or
    `by_columns`, since each stack of rows would copy the same b again."""
    across, down = columns.parts, -(-m.rows // tallest)
    repeats = m.groups * m.batch
    while (count := repeats * across * down) % threads and count < 8 * threads:
        wide, tall = columns.units >= 2 * across, m.rows >= 2 * tile_rows * down
        # Threads that write parts of one cache line keep taking it from each other.
        apart = m.columns % 16 == 0 or m.columns >= 512 * across
        longer = m.columns * down >= m.rows * across
        if wide and (not tall or (apart and (by_columns or longer))):
            across += 1
        elif tall:
            down += 1
        else:
            break

    rows = _cut_rows(m.axes, min(-(-m.rows // down), MOST_ROWS), tile_rows, copies)
    sharing = [k for k, axis in enumerate(m.axes) if not axis.is_batch]
    blocks = prod(rows[k].parts for k in sharing)
    down = max(down, -(-blocks // max(tallest // prod(x.longest for x in rows), 1)))
    for k in sharing:  # each stack should have as many blocks as the others
        while blocks % down and blocks < 8 * down and rows[k].parts < rows[k].units:
            blocks += blocks // rows[k].parts
            rows[k] = rows[k]._replace(parts=rows[k].parts + 1)
    stacks = Cut(blocks, min(down, blocks))
    return Tasks(columns._replace(parts=across), tuple(rows), stacks)


def _cut_rows(
    axes: Sequence[Axis], most: int, tile_rows: int, copies: Sequence[Copy]
) -> list[Cut]:
    """Blocks that are whole along the innermost axes, as far as `most` rows go."""
    cuts: list[Cut] = []
    for k, axis in reversed(list(enumerate(axes))):
        longest = 1 if axis.is_batch else most
        for taps, room in copies if longest > 1 else ():
            extents = [1] * (k + 1) + [x.longest for x in cuts]
            reaches = patch(axes, extents, taps)
            room //= prod(reaches) // reaches[k]
            if room < axis.length:
                spare = room - axis.reach(1, taps[k].longest)
                longest = min(longest, spare // axis.stride + 1)
        unit = tile_rows if not cuts and longest >= 2 * tile_rows else 1
        cuts.insert(0, cut(axis.size, max(longest, 1), unit))
        most //= cuts[0].longest
    return cuts


def patch(axes: Sequence[Axis], rows: Sequence[int], taps: Sequence[Cut]) -> list[int]:
    """Along each axis, the most indices of a that so many rows read in one pass."""
    return [
        max(min(axis.reach(count, part.longest), axis.length), 1)
        for axis, count, part in zip(axes, rows, taps, strict=True)
    ]
