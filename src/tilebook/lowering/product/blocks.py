"""Cut a product into blocks: a block of b stays in the second cache while rows of a
stream past it. The cuts along the sum depend on the problem and the caches alone, so
that the number of threads cannot change a result."""

import sys
from collections.abc import Sequence
from math import gcd, lcm, prod
from typing import NamedTuple

from tilebook.lowering.product.method import PACKED_STEP, Method
from tilebook.lowering.product.micro import MOST_COLUMNS, MOST_INDICES, MOST_ROWS, Dot
from tilebook.lowering.product.views import Matrices, Term, depth_walk, table_run

WORD = 4  # bytes of one lane
STRIDED_STEPS = 8  # rows of an unpacked b that are read side by side, at least
SHORTEST_TAP = 64  # words of depth, or starting each tap's run costs too much
LINE_WORDS = 16  # of a cache line


class Machine(NamedTuple):
    dots: tuple[Dot, ...]  # the fastest first
    first_cache: int  # bytes, of one core
    second_cache: int  # half is for a block of b, and an eighth for a copy of a
    threads: int


class Cut(NamedTuple):
    """`size` indices in nearly equal parts, which start at multiples of `unit`."""

    size: int
    parts: int
    unit: int
    longest: int  # no part is longer


def in_parts(size: int, parts: int, unit: int = 1) -> Cut:
    return Cut(size, parts, unit, min(-(-size // (parts * unit)) * unit, size))


def cut(size: int, most: int, unit: int = 1) -> Cut:
    """Into as few parts as hold `most` indices each, or else one unit.

    >>> cut(100, most=40, unit=16)
    Cut(size=100, parts=4, unit=16, longest=32)
    """
    if size <= most:
        return Cut(size, 1, unit, size)
    return in_parts(size, -(-size // (max(most // unit, 1) * unit)), unit)


class Side(NamedTuple):
    """One side of a box of rows, or of taps. Its first index reads a `span` of the
    `length` indices of a, and each later one reads a `step` further on."""

    size: int
    step: int
    span: int
    length: int


def cut_box(sides: Sequence[Side], most: int, room: int, unit: int = 1) -> list[Cut]:
    """Into boxes that are whole along the innermost sides, as far as each has at `most`
    so many indices, and reads no more rows of a than there is `room` for.

    >>> line = Side(8, step=1, span=3, length=10)  # 8 pixels, through 3 taps
    >>> [x.longest for x in cut_box([line, line], most=64, room=60)]
    [4, 8]
    """
    cuts: list[Cut] = []
    outer = prod([side.span for side in sides])
    for size, step, span, length in reversed(sides):
        outer //= span
        longest = most
        if step and room // outer < length:
            longest = min(longest, (room // outer - span) // step + 1)
        part = cut(size, max(longest, 1), unit if longest >= 2 * unit else 1)
        cuts.insert(0, part)
        most, unit = most // part.longest, 1
        room //= min((part.longest - 1) * step + span, length) or 1
    return cuts


class Passes(NamedTuple):
    """How one term's sum is cut. A pass takes a part of the taps and of the depth."""

    total: int
    taps: list[Cut]
    depth: Cut
    padded: int  # the most k of a pass, in whole steps
    piece: int  # no factor jumps in memory, and no scale changes, within so many k
    widest: int  # the columns whose b fits its cache; a task takes at least a strip
    room: int  # the most rows of a that a copy holds


def cut_sum(m: Matrices, term: Term, method: Method, machine: Machine) -> Passes:
    dot, step = method.dot, method.step
    most = deepest = min(_pass_depth(m, term, method, machine), MOST_INDICES)
    sliding = prod([axis.taps for axis in m.axes if axis.size > 1])
    if sliding > 1:  # taps share rows of a. 3 x 3 of them get a round number of k each
        most = min(most * 9 // 4, MOST_INDICES)
        deepest = max(most // sliding, min(most, SHORTEST_TAP * dot.group))
    piece = _piece(m, term, method)
    if term.stretches:  # an exact sum is not cut
        depth = cut(term.depth, deepest, min(term.stretches))
    else:  # a pass takes whole pieces, or else a round number of k
        piece = gcd(piece, 256) if piece > deepest else piece
        depth = cut(term.depth, deepest, lcm(piece or min(deepest, 32), step))
    padded = max(-(-depth.longest // step), 1) * step

    words, room = padded // dot.group, sys.maxsize
    if method.copies_a:
        line = min(m.columns, dot.width) if m.depthwise else words
        room = min(machine.second_cache // (8 * WORD * line), MOST_INDICES)
    # The stretches of an exact sum are added in order, so one tap at a time.
    count = 1 if term.stretches and depth.parts > 1 else most // padded
    sides = [Side(x.taps, x.dilation, 1, x.reach(1, x.taps)) for x in m.axes]
    taps = cut_box(sides, count, room)

    widest = machine.second_cache // (
        2 * WORD * words * prod([x.longest for x in taps])
    )
    if m.depthwise and method.copies_a:
        widest = dot.width
    elif m.rows <= dot.rows and not method.copies_b:  # no part of b is used twice
        widest = MOST_COLUMNS
    total = depth.parts * prod([x.parts for x in taps])
    return Passes(total, taps, depth, padded, piece or padded, widest, room)


def _pass_depth(m: Matrices, term: Term, method: Method, machine: Machine) -> int:
    dot, b = method.dot, term.b.data
    if not method.copies_b:
        stride = abs(depth_walk(b, method.b_group).stride) * b.bits // 8
        is_large = m.taps * term.depth * m.columns * b.bits > 8 * machine.first_cache
        if method.lanes == "columns" and stride > PACKED_STEP and is_large:
            # The CPU fetches ahead in only a few of these rows at once. But each pass
            # reloads the sums, and so a larger tile takes more.
            steps = max(dot.lanes, STRIDED_STEPS) * min(m.rows, dot.vectors)
            return steps * method.step
        if m.rows <= dot.rows:  # nothing is used twice, so nothing need stay in a cache
            return MOST_INDICES
    # A tile's six rows of a fill at most three quarters of the first cache.
    words = 1 << (machine.first_cache // (8 * WORD)).bit_length() - 1
    # A copy of such long rows would hold too few of them.
    return dot.group * (words // 2 if method.copies_a else words)


def _piece(m: Matrices, term: Term, method: Method) -> int:
    """0 if the micro-kernel can walk all of the depth in one go."""
    lengths: list[int | None] = [*term.stretches]
    if not method.copies_b:
        lengths.append(depth_walk(term.b.data, method.b_group).run)
        lengths.append(term.b.zero_point and table_run(term.b.zero_point))
    if term.b.scale and method.scales_runs:
        lengths.append(table_run(term.b.scale))
    piece = gcd(*[length for length in lengths if length and length < term.depth])
    if not method.copies_a and (run := depth_walk(term.a.data).run):
        return gcd(piece, run, term.depth if m.groups > 1 else 0)
    return piece


class Tasks(NamedTuple):
    """A task is a part of the columns, in a *stack* of blocks of rows."""

    columns: Cut
    rows: list[Cut]  # into blocks
    stacks: Cut  # of the blocks that share one b


def share_out(
    m: Matrices, columns: Cut, down: int, tile_rows: int, threads: int, by_columns: bool
) -> tuple[Cut, int]:
    """While there are few tasks, cut them further, until each thread gets as many as
    the others: along the longer side, or `by_columns`. `down` counts the stacks."""
    across, repeats = columns.parts, m.groups * m.batch
    while (count := repeats * across * down) % threads and count < 8 * threads:
        wide = -(-m.columns // columns.unit) >= 2 * across
        tall = m.rows >= 2 * tile_rows * down
        # Threads that write parts of one cache line keep taking it from each other.
        apart = m.columns % LINE_WORDS == 0 or m.columns >= 32 * LINE_WORDS * across
        longer = m.columns * down >= m.rows * across
        if wide and (not tall or (apart and (by_columns or longer))):
            across += 1
        elif tall:
            down += 1
        else:
            break
    return in_parts(m.columns, across, columns.unit), down


def cut_rows(
    m: Matrices, sums: Sequence[Passes], tallest: int, down: int, tile_rows: int
) -> tuple[list[Cut], Cut]:
    """Blocks, in `down` stacks or more, of at most about `tallest` rows each."""
    sides = []
    for k, x in enumerate(m.axes):
        span = x.reach(1, max([passes.taps[k].longest for passes in sums]))
        sides.append(Side(1 if x.is_batch else x.size, x.stride, span, x.length))
    room = min([passes.room for passes in sums])
    rows = cut_box(sides, min(-(-m.rows // down), MOST_ROWS), room, tile_rows)
    blocks, height = prod([x.parts for x in rows]), prod([x.longest for x in rows])
    down = max(down, -(-blocks // max(tallest // height, 1)))
    for k, (size, parts, unit, _) in enumerate(rows):
        # Each stack should have as many blocks as the others.
        while blocks % down and blocks < 8 * down and parts * unit < size:
            blocks, parts = blocks + blocks // parts, parts + 1
            rows[k] = in_parts(size, parts, unit)
    return rows, in_parts(blocks, min(down, blocks))
