"""What Python, the loops and their kernels tell each other. A record is a row of int64
words, and writer and reader share its class. Addresses of data, and offsets from them,
count bits, so that four-bit types need no rules of their own."""

from itertools import accumulate
from typing import NamedTuple

from tilebook.lowering.nest.moves import MAX_OPERANDS
from tilebook.lowering.product.micro import MOST_COLUMNS, MOST_INDICES, MOST_ROWS


class Job(NamedTuple):
    """A whole product."""

    tasks: int
    rank: int  # the number of axes of rows. The columns and the depth follow them
    axes: int  # the address of an Axis for each
    cuts: int  # and of a Cut for each, then the columns' and then the stacks'
    groups: int
    stage_count: int
    stages: int
    finish: int  # a Transfer, or 0
    sums_bits: int  # from one block's sums to the next one's
    parameters: int  # their place in the frame


class Axis(NamedTuple):
    length: int
    stride: int
    dilation: int
    before: int
    is_batch: int
    has_padding: int


class Stage(NamedTuple):
    """One term of the sum."""

    passes: int
    sum_cuts: int  # a Cut for each axis's taps, then one of no use, then the depth's
    depth: int
    a_columns: int  # whether a has columns
    pack_a: int  # a Transfer, or 0
    pack_b: int
    operands: int  # the address of an Operand for each of the micro-kernel's
    operand_count: int
    factor_count: int  # the first of those, which change along the sum
    column_step: int
    piece: int
    step: int  # the k of one step of the micro-kernel: a power of two
    a_step: int  # what that adds to a's address; 0 if runs are never joined
    b_step: int
    a_stretch: int  # a run starts at each multiple of these, unless they are 0
    b_stretch: int
    b_stride: int  # in bytes, from one row of a strip to the next
    b_is_padded: int  # with whole registers of columns, so its loads need no mask
    is_far: int  # as in Tiles
    kernels: int  # the address of some TileKernels
    tallest: int  # of those
    even_tiles: int  # the last so many tiles of a region share their rows evenly


class TileKernel(NamedTuple):
    code: int
    rows: int
    columns: int  # it takes any multiple of so many: a power of two


class Transfer(NamedTuple):
    code: int
    operands: int
    operand_count: int
    outer_axes: int  # so many axes of rows are listed in the table of the columns


class Operand(NamedTuple):
    buffer: int  # which of the call's; or -1, for scratch memory
    origin: int
    end: int
    strides: int  # the address of one for each axis; 0 for an axis with several digits
    blocked: int  # a bit for each of those
    digits: int  # and their Digits
    digit_count: int
    side: int  # whose indices it goes by: RESULT, LEFT or RIGHT
    by_row: int
    corner: int  # of a copy: the box that it holds. Else 0


RESULT, LEFT, RIGHT = range(3)


class Digit(NamedTuple):
    axis: int
    place: int
    extent: int
    stride: int


class Range(NamedTuple):
    """Some indices along one axis. A *box* is a table with a Range for each axis."""

    start: int
    size: int
    step: int


class Tiles(NamedTuple):
    """What the micro-kernel is called with, beside a tile's rows and columns. Operand k
    of a run lies at the run's offset, plus the row's, plus the column's."""

    rows: int  # the address of ROW_PITCH offsets for each operand
    columns: int  # and of COLUMN_PITCH for each, to which its own address is added
    runs: int  # for each run: its steps, and then an offset for each factor
    run_count: int
    a_stride: int  # in bytes, from one tap of a depthwise run to the next
    b_stride: int
    b_is_padded: int
    is_far: int  # whether short sums would wait for a and the result, from memory
    resumes: int  # whether earlier passes have left sums
    finishes: int  # whether no pass follows
    column_sums: int  # where the tiles of row 0 leave those of b, if they are needed
    parameters: int


class Block(NamedTuple):
    """What a packer or a finisher is called with."""

    rows: int
    columns: int
    depth: int
    offsets: int  # for each operand, a table for each of those three
    pitch: int  # words from one table to the next
    ends: int  # where each operand's buffer ends
    parameters: int


# A thread's scratch memory. Pitches are no powers of two, or the tables would compete
# for the same sets of the cache.
AT_ONCE = 8  # offsets that one store writes
ROW_PITCH, COLUMN_PITCH = MOST_ROWS + AT_ONCE, MOST_COLUMNS + AT_ONCE
INDEX_PITCH, SLACK = MOST_INDICES + AT_ONCE, 72  # a vector may reach past a table's end
MOST_FACTORS = 5  # a and b, their scales, and b's zero points
_BOX = 16 * len(Range._fields)  # more axes than a tensor has
(
    CALL,  # a Tiles or a Block
    BLOCK,  # boxes: the indices of the result in this block,
    PASS,  # those of b in this pass,
    PATCH,  # and those of a that they read
    REGION,  # rows of the block for which the same taps fall inside a,
    TAPS,  # those taps,
    ROW_READS,  # where the rows read a through the first tap,
    TAP_READS,  # and where the first row reads it through the taps
    ENDS,
    ROWS,
    COLUMNS,
    TAP_OFFSETS,
    DEPTH_OFFSETS,
    RUNS,
    COLUMN_SUMS,
    STEPS,  # what the indices of one axis add to an offset
    OFFSETS,
    BLOCKS,  # the copies of a and b, and the sums
) = accumulate(
    (
        -(-words // 8) * 64
        for words in (
            16,
            *[_BOX] * 7,
            MAX_OPERANDS,
            MAX_OPERANDS * ROW_PITCH,
            MAX_OPERANDS * COLUMN_PITCH,
            MOST_FACTORS * INDEX_PITCH,
            MOST_FACTORS * INDEX_PITCH,
            (1 + MOST_FACTORS) * INDEX_PITCH,
            COLUMN_PITCH,
            INDEX_PITCH,
            3 * MAX_OPERANDS * (MOST_ROWS + SLACK),
        )
    ),
    initial=0,
)
