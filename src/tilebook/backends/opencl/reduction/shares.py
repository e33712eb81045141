"""Which part of the matrix each work-item takes. The device's number of compute units
plays no part, so it cannot change the order of a sum."""

from typing import NamedTuple

from tilebook.backends.opencl.reduction.matrix import Matrix

RUNNING = 32  # the most terms of a running sum
# For a CPU.
HELD = 16  # the most vectors of totals that a work-item keeps
STREAMS = 16  # lines that are read side by side, which the prefetcher can follow
CACHED = 2**13  # elements of rows that stay in the first cache, to be read again
SHORTEST_VECTOR = 4
CPU_GROUPS, CPU_SLICE = 32, 2**15  # enough work-groups, and the fewest elements for one
# For a GPU.
GPU_GROUPS, GPU_SLICE = 256, 2**12
GPU_ITEMS = 2**16  # enough to hide the wait for memory
MIN_TEAM = 8  # work-items along one row, so that their reads fill a 32-byte sector
TERMS_EACH = 4  # that make another member of a team worth its place


class Shares(NamedTuple):
    """A block is a few rows, and a team of work-items takes one slice of their terms.
    It reads that in pieces, which are short enough for running sums."""

    along: bool  # whether neighbouring lanes or work-items take terms of one row
    height: int  # rows of a block, all in one run of the lead
    blocks: int
    team: int  # a power of two that divides the work-group's size
    piece: int
    slices: int


def lie_along(matrix: Matrix, shortest: int) -> bool:
    """Whether a row's terms are nearer to each other than rows are. A run of fewer than
    `shortest` is of little use, however near."""
    row, term = matrix.rows[0], matrix.terms[0]
    if min(matrix.run, row.run) < shortest:
        return matrix.run > row.run
    return matrix.distance(term) < matrix.distance(row)


def for_a_cpu(matrix: Matrix, lanes: int) -> Shares:
    """A work-group is one work-item, which takes vectors along the rows or across."""
    along, lead = lie_along(matrix, min(lanes, SHORTEST_VECTOR)), matrix.rows[0]
    if along:
        height, piece = min(HELD, CACHED // max(matrix.length, 1)), RUNNING * lanes
    else:
        height, piece = HELD * lanes, STREAMS
    height = max(1, min(height, lead.run))
    in_lead = -(-lead.size // lead.run) * -(-lead.run // height)
    blocks = matrix.row_count // lead.size * in_lead
    slices = min(CPU_GROUPS // blocks, height * matrix.length // CPU_SLICE)
    return Shares(along, height, blocks, 1, piece, max(1, min(slices, RUNNING)))


def for_a_gpu(matrix: Matrix, group_size: int) -> Shares:
    """A block is one row. Its team is as large as it takes to read whole sectors, or
    to keep the device busy."""
    along, rows = lie_along(matrix, 1), matrix.row_count
    wanted = matrix.run // TERMS_EACH
    if not along:
        side_by_side = min(matrix.rows[0].run, MIN_TEAM)
        wanted = min(wanted, GPU_ITEMS // rows, group_size // side_by_side)
    elif matrix.run >= MIN_TEAM:
        wanted = max(wanted, MIN_TEAM)
    team = min(group_size, 1 << max(wanted, 1).bit_length() - 1)
    teams = min(rows, group_size // team)
    slices = min(GPU_GROUPS // -(-rows // teams), teams * matrix.length // GPU_SLICE)
    slices = max(1, min(slices, RUNNING * team))
    return Shares(along, 1, rows, team, RUNNING * team, slices)
