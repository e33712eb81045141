"""The kernels that move a block: the two packers, and the finisher."""

from collections.abc import Sequence
from typing import NamedTuple

from tilebook.core.layout import Digit
from tilebook.lowering.product import blocks
from tilebook.lowering.product.blocks import Passes, Tasks
from tilebook.lowering.product.method import Method, shift_of
from tilebook.lowering.product.micro import Direction, Finisher, Packer, Stream
from tilebook.lowering.product.views import (
    LONGEST_STEP,
    SCRATCH,
    STILL,
    Digits,
    Factor,
    Matrices,
    Term,
    View,
    across,
    dense_rows,
    depth_walk,
    moves,
)

Roles = list[tuple[str, View]]
LONG_LINE = 32  # words, which a packer moves at once if a row has so many


class Transfer(NamedTuple):
    """A kernel that moves a block, and a view for each of its streams."""

    kernel: Packer | Finisher
    views: tuple[View, ...]


def plan_pack_a(
    m: Matrices, term: Term, method: Method, passes: Passes, tasks: Tasks
) -> Transfer:
    """The rows of a that a block reads, once, each with its k side by side. It is no
    im2col buffer: the taps share it."""
    dot = method.dot
    extents = blocks.patch(m.axes, tasks.extents, passes.taps)
    depth = blocks.padded(passes.depth, method)
    columns = tasks.columns.longest if m.depthwise else 1
    copy = View(
        SCRATCH,
        dot.sum if m.depthwise else dot.a,
        0,
        dense_rows(extents, depth * columns),
        (Digit(1, columns, 1),) if m.depthwise else STILL,
        (Digit(1, depth, columns),),
    )
    sources = _sources(term.a, zero_point=not dot.takes_bytes, scale=not m.integer)
    words: Direction = "columns" if m.depthwise else "depth"
    is_short = not m.depthwise and depth <= 2 * dot.group
    by_rows = is_short or _step(term.a.data, words) != 1
    by_rows = by_rows and bool(_step(term.a.data, "rows", extents))
    one_word = by_rows and is_short
    group = depth if one_word else 1 if m.depthwise else dot.group
    along: Direction = "rows" if by_rows else words
    streams = _streams([("copy", copy), *sources], along, extents)
    in_one_piece = len(sources) == 1 and depth_walk(term.a.data) == (1, None)
    whole_words = in_one_piece
    if by_rows:
        whole_words = _has_whole_words(term, sources, streams, group)
    is_long = along == "depth" and in_one_piece and depth >= LONG_LINE * dot.group
    packer = Packer(
        streams,
        LONG_LINE if is_long else dot.lanes,
        group,
        words,
        "rows",
        along,
        word_stride=1,
        multiple=group if m.depthwise or one_word else method.step,
        one_word=one_word,
        word_bits=group * copy.bits,
        whole_words=whole_words and not m.depthwise,
        shift=shift_of(term.a.data.type, dot),
    )
    return Transfer(packer, (copy, *(x for _, x in sources)))


def plan_pack_b(
    m: Matrices, term: Term, method: Method, passes: Passes, tasks: Tasks
) -> Transfer:
    """Strips of columns, one after another, with the k of each lane together."""
    dot, group = method.dot, method.b_group
    depth = passes.depth.longest if m.depthwise else blocks.padded(passes.depth, method)
    strips = -(-tasks.columns.longest // dot.width)
    words = Digit(group, depth // group, group * dot.width)
    strip = passes.most_taps * depth * dot.width
    copy = View(
        SCRATCH,
        dot.sum if m.depthwise else dot.b,
        0,
        dense_rows([x.longest for x in passes.taps], depth * dot.width),
        (Digit(1, dot.width, group), Digit(dot.width, strips, strip)),
        (Digit(1, group, 1), words) if group > 1 else (words,),
    )
    scale = not m.integer and not blocks.scales_runs(m, term, method)
    sources = _sources(term.b, zero_point=True, scale=scale)
    by_depth = not _step(term.b.data, "columns") and _step(term.b.data, "depth") == 1
    along: Direction = "depth" if by_depth else "columns"
    streams = _streams([("copy", copy), *sources], along)
    # If it can, it moves a whole strip at a time, and so reads several cache lines.
    steps = zip(sources, streams[1:], strict=True)
    wide = not by_depth and all(
        x.step is not None and across(m, view, dot.width, x.step) != "gather"
        for (_, view), x in steps
    )
    packer = Packer(
        streams,
        dot.width if wide and m.groups == 1 else dot.lanes,
        group,
        "depth",
        "columns",
        along,
        word_stride=dot.width,
        multiple=1 if m.depthwise else method.step,
        whole_words=not by_depth and _has_whole_words(term, sources, streams, group),
    )
    return Transfer(packer, (copy, *(x for _, x in sources)))


def _has_whole_words(
    term: Term, sources: Roles, streams: Sequence[Stream], group: int
) -> bool:
    """Whether a word's elements are neighbours in the source too, as they are."""
    (_, data), *tables = sources
    if group == 1 or tables:
        return False
    step, walk, types = streams[1].step, depth_walk(data), {data.type, streams[0].type}
    return (
        (len(types) == 1 or types == {"u8", "s8"})
        and walk.stride == 1
        and (walk.run or 0) % group == 0
        and (step == group or step == term.depth < group)
    )


def _sources(x: Factor, zero_point: bool, scale: bool) -> Roles:
    found = [("data", x.data)]
    found += [("zero_point", x.zero_point)] if zero_point and x.zero_point else []
    found += [("scale", x.scale)] if scale and x.scale else []
    return found + ([("offset", x.offset)] if x.offset else [])


def plan_finish(m: Matrices, sums: View, tasks: Tasks, lanes: int) -> Transfer:
    dst, *sources = m.results
    extents = tasks.extents
    by_rows = _step(dst, "columns") != 1 and _step(dst, "rows", extents) == 1
    along: Direction = "rows" if by_rows else "columns"
    roles = [("dst", dst), ("sums", sums), *(("source", x) for x in sources)]
    finisher = Finisher(_streams(roles, along, extents), lanes, along, m.epilogue)
    return Transfer(finisher, (dst, sums, *sources))


def _streams(
    roles: Roles, along: Direction, extents: Sequence[int] = ()
) -> tuple[Stream, ...]:
    return tuple(
        Stream(role, x.type, None if x.buffer == SCRATCH else _step(x, along, extents))
        for role, x in roles
    )


def _step(x: View, along: Direction, extents: Sequence[int] = ()) -> int | None:
    """The distance between neighbours, if it is short enough for one load to get a
    vector of them. It is a guess, which the kernel checks for each vector."""
    digits: Digits = x.columns if along == "columns" else x.depth
    if along == "rows":
        longer = [each for each, n in zip(x.rows, extents, strict=True) if n > 1]
        digits = longer[-1] if longer else STILL
    stride = digits[0].stride if moves(digits) else 0
    short = (0, 1, 8) if x.bits == 4 else range(LONGEST_STEP + 1)
    return stride if stride in short else None
