"""Cut a product into blocks: a block of b stays in the second cache while rows of a
stream past it. The cuts along the sum depend on the problem alone, so that the number
of threads cannot change a result."""

from collections.abc import Sequence
from itertools import pairwise, product
from math import prod
from typing import NamedTuple

from tilebook.core import dtypes
from tilebook.lowering.product.contraction import Dim
from tilebook.lowering.product.method import (
    FEW_ROWS,
    PACKED_STEP,
    SMALL_B,
    Method,
    depth_walk,
)
from tilebook.lowering.product.views import Box
from tilebook.problems.product import group_starts

PASS_LANES = 1024  # of depth, summed in registers before they are stored
STREAMED_LANES = 16384  # with few rows, b is read once and needs no blocks
STRIDED_LANES = 8  # rows of an unpacked b that are read side by side
EXACT_TAPS = 256  # products of bytes that f32 sums exactly
A_BYTES = 96 << 10
B_BYTES = 128 << 10
COPIED_A = 2  # so much shallower and larger a block of b is, for fewer copies of a
FAR_A = 4  # so much shallower and wider it is, for fewer reads of a from memory
FAR_BYTES = 8 << 20  # an a this large comes from memory
SUM_BYTES = 512 << 10
MOST_ROWS = 1024  # of one call
TASK_PRODUCTS = 100_000  # a few microseconds


class Chunk(NamedTuple):
    """A part of one term's sum."""

    term: int
    taps: Box
    depth: range

    @property
    def size(self) -> int:
        return prod(map(len, self.taps)) * len(self.depth)


class Task(NamedTuple):
    """A part of the result, which one thread finishes."""

    group: int
    columns: range
    rows: tuple[Box, ...]


def cut(whole: range, parts: int, multiple: int = 1) -> list[range]:
    """Nearly equal parts, which start a multiple apart."""
    units = -(-len(whole) // multiple)
    parts = min(parts, units)
    edges = [multiple * -(-units * k // parts) for k in range(1, parts + 1)]
    return [whole[a:b] for a, b in zip([0, *edges], edges, strict=False)]


def boxes(sizes: Sequence[int], most: int, multiple: int = 1) -> list[Box]:
    """Boxes of about `most` elements at most, whole along the innermost axes."""
    cuts = []
    for size in reversed(sizes):
        unit = multiple if most >= 2 * multiple else 1
        parts = -(-size // max(most // unit * unit, 1)) if size > most else 1
        cuts.append(cut(range(size), parts, unit))
        most, multiple = most // max(size, 1), 1
    return list(product(*reversed(cuts)))


def patch(method: Method, rows: Box, taps: Box) -> Box:
    """The indices of a that some rows read through some taps, without the padding."""
    shape = method.terms[0].a.spec.layout.shape

    def reach(dim: Dim, row: range, tap: range) -> range:
        low, high = (
            row[k] * dim.stride + tap[k] * dim.dilation - dim.before for k in (0, -1)
        )
        return range(
            max(low, 0), min(high + 1, shape[dim.a or 0] if dim.b else high + 1)
        )

    return tuple(map(reach, method.form.rows, rows, taps))


def passes(method: Method) -> list[list[Chunk]]:
    """The sum, in order. A pass's chunks are alike, and share a visit to each tile."""
    most = _pass_depth(method)
    found: list[list[Chunk]] = []
    for number, term in enumerate(method.terms):
        for chunk in _chunks(method, number, most):
            last = found[-1] if found else []
            if (
                last
                and last[0][1:] == chunk[1:]
                and (len(last) + 1) * max(chunk.size, method.step) <= most
                and [x.spec for x in method.terms[last[0].term][:2]]
                == [x.spec for x in term[:2]]
            ):
                last.append(chunk)
            else:
                found.append([chunk])
    return found or [[]]


def _pass_depth(method: Method) -> int:
    if method.lanewise:
        return EXACT_TAPS
    if method.lanes == "k":
        one_tile = method.rows <= method.dot.rows and method.columns <= method.width
        return STREAMED_LANES if one_tile else 2 * PASS_LANES
    if method.rows > FEW_ROWS and not method.copy_a and _is_far(method):
        return PASS_LANES * method.dot.group // FAR_A
    if method.copy_b or method.rows > FEW_ROWS:
        return PASS_LANES * method.dot.group // (COPIED_A if method.copy_a else 1)
    if _is_strided(method):
        return STRIDED_LANES * method.step
    return STREAMED_LANES if method.rows <= method.dot.rows else PASS_LANES


def _is_far(method: Method) -> bool:
    """Whether a comes from memory for each block of b, in a sum of several passes."""
    taps = prod(dim.taps for dim in method.form.rows)
    depth = taps * sum(term.depth for term in method.terms)
    return method.a_bytes >= FAR_BYTES and depth >= 2 * PASS_LANES * method.dot.group


def _is_strided(method: Method) -> bool:
    """Whether b is large, and read where it lies although it is not packed."""
    if method.copy_b or method.lanewise or method.terms[0].b.spec.nbytes <= SMALL_B:
        return False
    data = method.b[0].data
    stride, _ = depth_walk(data, method.b_group)
    return abs(stride) * data.bits > 8 * PACKED_STEP


def _chunks(method: Method, number: int, most: int) -> list[Chunk]:
    term, dims = method.terms[number], method.form.rows
    sliding = prod(dim.taps for dim in dims if dim.size > 1)
    # A filter keeps its taps together, since they read the same patch of a.
    longest = max(most // sliding, min(most, 64 * method.dot.group))
    if method.grouped:
        edges = [0]
        starts = [*group_starts(term.a.spec, term.b.spec), term.depth]
        for start, stop in pairwise(starts[1:]):
            edges += [start] * (stop - edges[-1] > longest)
        depths = list(map(range, edges, [*edges[1:], term.depth]))
    else:
        unit = max(method.step, min(longest, 32))
        depths = cut(range(term.depth), -(-term.depth // longest), unit)
    deepest = max(*map(len, depths), method.step)
    count = 1 if method.grouped and len(depths) > 1 else max(most // deepest, 1)
    while True:  # taps far apart may span more than a copy can hold
        taps = boxes([dim.taps for dim in dims], count)
        spans = (
            (len(t) - 1) * d.dilation + 1 for d, t in zip(dims, taps[0], strict=True)
        )
        span = prod(spans) * max(deepest, method.width)
        if count == 1 or not method.copy_a or 4 * span <= 2 * A_BYTES:
            return [Chunk(number, box, depth) for box in taps for depth in depths]
        count //= 2


def tasks(
    method: Method, sums: list[list[Chunk]], repeats: int, threads: int
) -> list[Task]:
    """`repeats` is how many times the batch runs them all."""
    dot, width = method.dot, method.dot.width
    depth = max(sum(_padded(method, chunk) for chunk in each) for each in sums)
    b_bytes = max(depth, 1) * dtypes.bits(dtypes.BY_NAME[dot.b]) // 8
    room = B_BYTES * (COPIED_A if method.copy_a else 1)
    widest = max(room // b_bytes // width, 1) * width
    if (not method.copy_b and method.rows <= dot.rows) or _is_strided(method):
        widest, width = 4096, 4 * width  # b is not used again
    if method.lanewise and method.copy_a:
        widest = max(64, width)
    widest = min(widest, 4096)
    across = -(-method.columns // widest)
    kept = len(sums) > 1 or not method.fused
    tallest = max(SUM_BYTES // (4 * min(widest, method.columns)), 1) if kept else 4096
    down = -(-method.rows // tallest)

    wanted = min(threads, products(method, sums) * repeats // TASK_PRODUCTS)
    while wanted > 1:  # with few tasks, each thread must get as many as the others
        count = repeats * method.groups * across * down
        if count % wanted == 0 or count >= 8 * wanted:
            break
        columns, rows = method.columns / across, method.rows / down
        wide = columns >= 2 * width
        if wide and (columns >= rows or (method.copy_b and not method.copy_a)):
            across += 1
        elif rows >= 2 * dot.rows:
            down += 1
        elif wide:
            across += 1
        else:
            break

    blocks = _row_blocks(method, sums, down, widest)
    height = max(prod(map(len, box)) for box in blocks)
    stacks = cut(
        range(len(blocks)), max(down, -(-len(blocks) // max(tallest // height, 1)))
    )
    return [
        Task(group, columns, tuple(blocks[stack.start : stack.stop]))
        for group in range(method.groups)
        for stack in stacks
        for columns in cut(method.group_columns(group), across, width)
    ]


def products(method: Method, sums: list[list[Chunk]]) -> int:
    """The work of one repeat. Loading and storing count as some products too."""
    depth = sum(chunk.size for each in sums for chunk in each)
    return (method.rows + 4) * method.groups * method.columns * (depth + 8)


def _padded(method: Method, chunk: Chunk) -> int:
    depth = len(chunk.depth)
    return chunk.size // depth * (depth + -depth % method.step)


def _row_blocks(
    method: Method, sums: list[list[Chunk]], shares: int, columns: int
) -> list[Box]:
    """As many rows as a copy of a can hold; fewer if that makes the shares equal."""
    sizes, tile = [dim.size for dim in method.form.rows], method.dot.rows
    most = min(-(-method.rows // shares), MOST_ROWS)
    while True:
        blocks = boxes(sizes, most, tile)
        fair = len(blocks) % shares == 0 or len(blocks) >= 8 * shares or most < 6 * tile
        if most == 1 or (fair and _copied(method, sums, blocks, columns) <= A_BYTES):
            return blocks
        most = max(most * 3 // 4, 1)


def _copied(
    method: Method, sums: list[list[Chunk]], blocks: list[Box], columns: int
) -> int:
    """The most bytes of a that one block copies in one pass."""
    if not (method.copy_a and method.terms):
        return 0
    dims, size = method.form.rows, dtypes.bits(dtypes.BY_NAME[method.dot.a]) // 8
    extents = [max(len(box[k]) for box in blocks) for k in range(len(dims))]
    needed = 0
    for each in sums:
        spans = (
            (n - 1) * d.stride + (len(t) - 1) * d.dilation + 1
            for d, n, t in zip(dims, extents, each[0].taps, strict=True)
        )
        inner = len(each[0].depth) + method.step - 1
        inner = min(columns, method.columns) if method.lanewise else inner
        needed = max(needed, len(each) * prod(spans) * inner * size)
    return needed
