"""Which kernels move the blocks of a schedule: two packers, and a finisher."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from tilebook.core import dtypes
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.product.method import shift_of
from tilebook.lowering.product.schedule import Schedule, Stage
from tilebook.lowering.product.views import (
    LONGEST_STEP,
    SCRATCH,
    STILL,
    Factor,
    Matrices,
    View,
    across,
    depth_walk,
    moves,
)

Direction: TypeAlias = Literal["rows", "columns", "depth"]
Roles = list[tuple[str, View]]
LONG_LINE = 32  # words, which a packer moves at once if a row has so many
SHORT_LINE = 4  # elements, which it takes for one word


class Stream(NamedTuple):
    """One operand of a kernel that moves a block."""

    role: str
    type: str
    step: int | None  # elements from lane to lane, as a rule; None if far apart


class Packer(NamedTuple):
    """A kernel that copies a block of a factor into the dot's type, in 32-bit words.
    It subtracts the zero_point and multiplies by the scale, if it is given them."""

    streams: tuple[Stream, ...]  # the copy, the data, and then its tables
    lanes: int
    group: int  # elements in a word
    words: Direction  # along which those lie: the depth, but for a depthwise a
    lines: Direction  # the other side of the block: a's rows, or b's columns
    along: Direction  # that one of the two along which it loads vectors
    word_stride: int  # in the copy, from one word of a line to the next
    multiple: int  # each line is padded with zeros to a multiple of so many elements
    one_word: bool = False  # holds a whole line, and the lanes are lines
    word_bits: int = 32  # or more, if so one word holds a line
    whole_words: bool = False  # one load finds all the elements of a word
    shift: int = 0
    checks: bool = True  # whether each load sees if its lanes lie side by side

    @property
    def unchecked(self) -> "Packer":
        return self._replace(checks=False)

    @property
    def is_simple(self) -> bool:
        """Whether it reads only the data, whose lanes are neighbours as a rule."""
        _, data, *tables = self.streams
        is_whole_bytes = dtypes.BITS[data.type] >= 8
        return data.step == 1 and is_whole_bytes and not tables and not self.one_word

    @property
    def stores_lines(self) -> bool:
        """A copy of a has the words of one line side by side; of b, of several."""
        return self.word_stride == 1 and not self.one_word

    @property
    def transposes(self) -> bool:
        return self.stores_lines != (self.along == self.words)


class Finisher(NamedTuple):
    """A kernel that takes a block of sums from scratch memory through the epilogue."""

    streams: tuple[Stream, ...]  # dst, the sums, and then the epilogue's other sources
    lanes: int
    along: Direction
    epilogue: Epilogue

    @property
    def transposes(self) -> bool:
        return self.along == "rows"


class Transfer(NamedTuple):
    """A kernel that moves a block, and a view for each of its streams."""

    kernel: Packer | Finisher
    views: list[View]
    outer_axes: int = 0  # of the rows, which take the place of the columns that a lacks


def packer_of_a(m: Matrices, stage: Stage) -> Transfer:
    term, method, passes, copy, _ = stage
    dot, data = method.dot, term.a.data
    roles = _roles(copy, term.a, zero_point=not dot.takes_bytes, scale=not m.integer)
    extents = [digit.extent for (digit,) in copy.rows]
    words: Direction = "columns" if m.depthwise else "depth"
    is_short = not m.depthwise and passes.padded <= max(2 * dot.group, SHORT_LINE)
    by_rows = is_short or _step(data, words) != 1
    by_rows = by_rows and bool(_step(data, "rows", extents))
    one_word = by_rows and is_short
    group = passes.padded if one_word else 1 if m.depthwise else dot.group
    along: Direction = "rows" if by_rows else words
    streams = _streams(roles, along, extents)
    in_one_piece = len(roles) == 2 and depth_walk(data) == (1, None)
    whole_words = in_one_piece
    if by_rows:
        whole_words = _has_whole_words(roles, streams[1], group, term.depth)
    is_long = along == "depth" and passes.padded >= LONG_LINE * dot.group
    packer = Packer(
        streams,
        LONG_LINE if is_long and in_one_piece else dot.lanes,
        group,
        words,
        "rows",
        along,
        word_stride=1,
        multiple=group if m.depthwise or one_word else method.step,
        one_word=one_word,
        word_bits=group * copy.bits,
        whole_words=whole_words and not m.depthwise and group * copy.bits <= 64,
        shift=shift_of(data.type, dot),
    )
    # An offset for each pixel would take longer to write than its one word.
    return Transfer(packer, [x for _, x in roles], len(extents) - 1 if one_word else 0)


def packer_of_b(m: Matrices, stage: Stage) -> Transfer:
    term, method, _, _, copy = stage
    dot, data, group = method.dot, term.b.data, method.b_group
    scale = not m.integer and not method.scales_runs
    roles = _roles(copy, term.b, zero_point=True, scale=scale)
    by_depth = not _step(data, "columns") and _step(data, "depth") == 1
    along: Direction = "depth" if by_depth else "columns"
    streams = _streams(roles, along)
    # If it can, it moves a whole strip at a time, and so reads several cache lines.
    wide = (
        m.groups == 1
        and not by_depth
        and all(
            x.step is not None and across(m, view, dot.width, x.step) != "gather"
            for (_, view), x in zip(roles[1:], streams[1:], strict=True)
        )
    )
    packer = Packer(
        streams,
        dot.width if wide else dot.lanes,
        group,
        "depth",
        "columns",
        along,
        word_stride=dot.width,
        multiple=1 if m.depthwise else method.step,
        whole_words=not by_depth
        and _has_whole_words(roles, streams[1], group, term.depth),
    )
    return Transfer(packer, [x for _, x in roles])


def _roles(copy: View, x: Factor, zero_point: bool, scale: bool) -> Roles:
    found = [("copy", copy), ("data", x.data)]
    found += [("zero_point", x.zero_point)] if zero_point and x.zero_point else []
    found += [("scale", x.scale)] if scale and x.scale else []
    return found + ([("offset", x.offset)] if x.offset else [])


def _has_whole_words(roles: Roles, stream: Stream, group: int, depth: int) -> bool:
    """Whether a word's elements are neighbours in the source too, as they are."""
    (_, copy), (_, data), *tables = roles
    if group == 1 or tables:
        return False
    walk = depth_walk(data)
    return (
        (data.type == copy.type or {data.type, copy.type} == {"u8", "s8"})
        and walk.stride == 1
        and (walk.run or 0) % group == 0
        and (stream.step == group or stream.step == depth < group)
    )


def finisher(plan: Schedule) -> Transfer:
    m, lanes = plan.matrices, plan.stages[-1].method.dot.lanes
    (dst, *sources), extents = m.results, [x.longest for x in plan.tasks.rows]
    by_rows = _step(dst, "columns") != 1 and _step(dst, "rows", extents) == 1
    along: Direction = "rows" if by_rows else "columns"
    roles = [("dst", dst), ("sums", plan.sums), *[("source", x) for x in sources]]
    kernel = Finisher(_streams(roles, along, extents), lanes, along, m.epilogue)
    return Transfer(kernel, [x for _, x in roles])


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
    digits = x.columns if along == "columns" else x.depth
    if along == "rows":
        longer = [each for each, n in zip(x.rows, extents, strict=True) if n > 1]
        digits = longer[-1] if longer else STILL
    stride = digits[0].stride if moves(digits) else 0
    short = (0, 1, 8) if x.bits == 4 else range(LONGEST_STEP + 1)
    return stride if stride in short else None
