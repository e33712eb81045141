"""The five loops of every product. Only the kernels that they call know of types."""

from tilebook.backends.numba.intrinsics import (
    address_of,
    after,
    call_kernel,
    trailing_zeros,
    words,
)
from tilebook.backends.numba.jit import Words
from tilebook.backends.numba.product.offsets import along, over_rows, part, split
from tilebook.backends.numba.product.records import (
    BLOCK,
    CALL,
    COLUMN_PITCH,
    COLUMN_SUMS,
    COLUMNS,
    DEPTH_OFFSETS,
    ENDS,
    INDEX_PITCH,
    LEFT,
    OFFSETS,
    PASS,
    PATCH,
    REGION,
    RESULT,
    RIGHT,
    ROW_PITCH,
    ROW_READS,
    ROWS,
    RUNS,
    SLACK,
    TAP_OFFSETS,
    TAP_READS,
    TAPS,
    Axis,
    Block,
    Job,
    Operand,
    Range,
    Stage,
    TileKernel,
    Tiles,
    Transfer,
)
from tilebook.backends.numba.records import get, put
from tilebook.backends.numba.subroutines import subroutine
from tilebook.backends.numba.turns import turns
from tilebook.lowering.product.blocks import Cut


def five_loops(frame: Words, first: int, stop: int, parts: int, scratch: int) -> None:
    job = get(Job, frame[0], 0)
    # 1: the tasks, which are rectangles of the result. Threads share these out.
    for task in range(job.tasks * first // parts, job.tasks * stop // parts):
        group, stack = enter_task(job, task, scratch)
        for term in range(job.stage_count):
            stage = get(Stage, job.stages, term)
            # 2: the passes along K. A pass's block of b stays in the second cache.
            for number in range(stage.passes):
                resumes = term > 0 or number > 0
                last = term == job.stage_count - 1 and number == stage.passes - 1
                enter_pass(job, stage, number, group, frame, scratch)
                if stage.pack_b:
                    transfer(job, stage.pack_b, PASS, 0, frame, scratch)
                # 3: the tiles down the result: by block, by region, and then by tile.
                for block in range(stack.size):
                    sums = block * job.sums_bits
                    enter_block(job, stack.start + block, scratch)
                    if stage.pack_a:
                        transfer(job, stage.pack_a, PATCH, 0, frame, scratch)
                    more = True
                    while more:  # only a filter's borders make several regions
                        rows, columns = enter_region(
                            job, stage, sums, resumes, last, frame, scratch
                        )
                        row = 0
                        while row < rows:  # a turn takes all the tiles of one height
                            height, down = next_rows(stage, rows - row)
                            # 4: the strips. A turn takes all those of one width.
                            column, tiles = 0, words(scratch + CALL)
                            while column < columns:
                                code, across = next_columns(
                                    stage, height, columns - column
                                )
                                # 5: the micro-kernel sums each of these tiles over k.
                                call_kernel(code, tiles, row, down, column, across)
                                column += across
                            row += down
                        more = next_region(job, scratch)
                    if last and job.finish:
                        transfer(job, job.finish, BLOCK, sums, frame, scratch)


@subroutine
def next_rows(stage: Stage, left: int) -> tuple[int, int]:
    """The height of the next tiles, and the rows that they take. A very short last tile
    would leave the multipliers waiting, so the last rows are shared out evenly."""
    tiles = (left + stage.tallest - 1) // stage.tallest
    if tiles * stage.tallest == left or not stage.even_tiles:
        return min(left, stage.tallest), left
    if tiles > stage.even_tiles:
        return stage.tallest, (tiles - stage.even_tiles) * stage.tallest
    height = (left + tiles - 1) // tiles
    return height, height


@subroutine
def next_columns(stage: Stage, height: int, left: int) -> tuple[int, int]:
    """The first micro-kernel that fits, and the columns that it takes."""
    number = 0
    while True:
        code, rows, columns = get(TileKernel, stage.kernels, number)
        if rows >= height and columns <= left:
            return code, left & -columns
        number += 1


@subroutine
def enter_task(job: Job, task: int, scratch: int) -> tuple[int, Range]:
    """Set the columns, and the index in the batch. Returns the group and the stack."""
    columns_cut, stack_cut = (
        get(Cut, job.cuts, job.rank),
        get(Cut, job.cuts, job.rank + 1),
    )
    rest, column_part = split(task, columns_cut.parts)
    rest, stack_part = split(rest, stack_cut.parts)
    batch, group = split(rest, job.groups)
    start, count, _ = part(job.cuts, job.rank, column_part)
    columns = Range(group * columns_cut.size + start, count, 1)
    put(scratch + BLOCK, job.rank, columns)
    put(scratch + PASS, job.rank, columns)
    put(scratch + BLOCK, job.rank + 1, Range(0, 1, 1))
    for k in range(job.rank - 1, -1, -1):
        axis = get(Axis, job.axes, k)
        if axis.is_batch:
            batch, index = split(batch, axis.length)
            put(scratch + BLOCK, k, Range(index, 1, 1))
            put(scratch + PASS, k, Range(index, 1, 1))
    return group, part(job.cuts, job.rank + 1, stack_part)


@subroutine
def enter_pass(
    job: Job, stage: Stage, number: int, group: int, frame: Words, scratch: int
) -> None:
    """Set the taps and the depth, and work out the offsets that all rows share."""
    rank, rest = job.rank, number
    for axis in range(rank + 1, -1, -1):
        if axis > rank or (axis < rank and not get(Axis, job.axes, axis).is_batch):
            rest, index = split(rest, get(Cut, stage.sum_cuts, axis).parts)
            put(scratch + PASS, axis, part(stage.sum_cuts, axis, index))
    columns, depth = (
        get(Range, scratch + PASS, rank),
        get(Range, scratch + PASS, rank + 1),
    )
    ahead = group * stage.depth
    put(
        scratch + PATCH,
        rank,
        Range(columns.start, columns.size if stage.a_columns else 1, 1),
    )
    put(scratch + PATCH, rank + 1, Range(ahead + depth.start, depth.size, 1))
    for k in range(stage.operand_count):
        x = get(Operand, stage.operands, k)
        if number == 0:
            count = (columns.size + stage.column_step - 1) // stage.column_step
            every = Range(columns.start, count, stage.column_step)
            out = after(words(scratch + COLUMNS), k * COLUMN_PITCH)
            along(x, rank, every, start_of(x, frame, scratch) + x.origin, out, scratch)
        if k < stage.factor_count:
            count = (depth.size + stage.piece - 1) // stage.piece
            every = Range(depth.start + ahead * (x.side == LEFT), count, stage.piece)
            out = after(words(scratch + DEPTH_OFFSETS), k * INDEX_PITCH)
            along(x, rank + 1, every, 0, out, scratch)


@subroutine
def start_of(x: Operand, frame: Words, scratch: int) -> int:
    return 8 * (scratch if x.buffer < 0 else frame[1 + x.buffer])


@subroutine
def enter_block(job: Job, number: int, scratch: int) -> None:
    """Set the rows, the patch of a that they read in this pass, and a first region."""
    for k in range(job.rank - 1, -1, -1):
        axis = get(Axis, job.axes, k)
        if not axis.is_batch:
            number, index = split(number, get(Cut, job.cuts, k).parts)
            put(scratch + BLOCK, k, part(job.cuts, k, index))
        rows, taps = get(Range, scratch + BLOCK, k), get(Range, scratch + PASS, k)
        low = rows.start * axis.stride + taps.start * axis.dilation - axis.before
        high = low + (rows.size - 1) * axis.stride + (taps.size - 1) * axis.dilation
        low, high = max(low, 0), min(high + 1, axis.length)
        put(scratch + PATCH, k, Range(low, max(high - low, 0), 1))
        put(scratch + REGION, k, rows)  # as if it had just been through them all
    next_region(job, scratch)


@subroutine
def next_region(job: Job, scratch: int) -> bool:
    """Move on to the next box of rows for which the same taps fall inside a, so that
    padding is never read. Like an odometer, it ends by coming back to the first."""
    for k in range(job.rank - 1, -1, -1):
        axis, block = get(Axis, job.axes, k), get(Range, scratch + BLOCK, k)
        region, taps = get(Range, scratch + REGION, k), get(Range, scratch + PASS, k)
        row, stop = region.start + region.size, block.start + block.size
        moved = row < stop
        row = row if moved else block.start
        low, high = taps.start, taps.start + taps.size
        if axis.has_padding:
            corner = row * axis.stride - axis.before  # what tap 0 would read
            low, high = (
                min(max(-(corner // axis.dilation), low), high),
                min(max(-((corner - axis.length) // axis.dilation), low), high),
            )
            if low > taps.start:  # the region ends where one more tap comes inside,
                reads = corner + (low - 1) * axis.dilation
                stop = min(stop, row - reads // axis.stride)
            if high > taps.start:  # or where the last one leaves
                reads = corner + (high - 1) * axis.dilation
                stop = min(stop, row - (reads - axis.length) // axis.stride)
        reads = row * axis.stride + low * axis.dilation - axis.before
        put(scratch + REGION, k, Range(row, stop - row, 1))
        put(scratch + TAPS, k, Range(low, high - low, 1))
        put(scratch + ROW_READS, k, Range(reads, stop - row, axis.stride))
        put(scratch + TAP_READS, k, Range(reads, high - low, axis.dilation))
        if moved:
            return True
    return False


@subroutine
def enter_region(
    job: Job,
    stage: Stage,
    sums: int,
    resumes: bool,
    finishes: bool,
    frame: Words,
    scratch: int,
) -> tuple[int, int]:
    """Write what the micro-kernel needs. Returns the numbers of rows and columns."""
    rows = taps = 0
    for k in range(stage.operand_count):
        x = get(Operand, stage.operands, k)
        if x.by_row:
            box = ROW_READS if x.side == LEFT else REGION
            base = sums if x.side == RESULT and x.buffer < 0 else 0
            out = after(words(scratch + ROWS), k * ROW_PITCH)
            rows = over_rows(x, box, 0, job.rank, base, out, scratch)
        if k < stage.factor_count:
            box = TAPS if x.side == RIGHT else TAP_READS
            out = after(words(scratch + TAP_OFFSETS), k * INDEX_PITCH)
            taps = over_rows(x, box, 0, job.rank, 0, out, scratch)
            if x.side == LEFT:  # its rows' offsets hold that of the first tap already
                first = out[0]
                for tap in turns(0, taps):
                    out[tap] -= first
    tiles = Tiles(
        scratch + ROWS,
        scratch + COLUMNS,
        scratch + RUNS,
        list_runs(stage, taps, get(Range, scratch + PASS, job.rank + 1), scratch),
        stage.a_step >> 3,
        stage.b_stride,
        stage.b_is_padded,
        stage.is_far,
        int(resumes),
        int(finishes),
        scratch + COLUMN_SUMS,
        address_of(after(frame, job.parameters)),
    )
    put(scratch + CALL, 0, tiles)
    return rows, get(Range, scratch + BLOCK, job.rank).size


@subroutine
def list_runs(stage: Stage, taps: int, depth: Range, scratch: int) -> int:
    """A *run* is a part of the sum that the micro-kernel walks without a jump. There is
    one for each tap and piece of the depth, unless it carries on from the last one."""
    of_tap, of_piece = words(scratch + TAP_OFFSETS), words(scratch + DEPTH_OFFSETS)
    run = words(scratch + RUNS)
    stop = depth.start + depth.size
    count = a_stop = b_stop = 0
    for tap in range(taps):
        piece, k = 0, depth.start
        while k < stop:
            steps = min(stage.piece, stop - k) + stage.step - 1 >> trailing_zeros(
                stage.step
            )
            a = of_tap[tap] + of_piece[piece]
            b = of_tap[INDEX_PITCH + tap] + of_piece[INDEX_PITCH + piece]
            joins = count > 0 and stage.a_step > 0 and a == a_stop and b == b_stop
            if joins and stage.a_stretch:
                joins = k % stage.a_stretch > 0 and k % stage.b_stretch > 0
            if not joins:
                run = after(words(scratch + RUNS), count * (1 + stage.factor_count))
                run[0], count = 0, count + 1
                for factor in turns(0, stage.factor_count):
                    at = factor * INDEX_PITCH
                    run[1 + factor] = of_tap[at + tap] + of_piece[at + piece]
            run[0] += steps
            a_stop, b_stop = a + steps * stage.a_step, b + steps * stage.b_step
            piece, k = piece + 1, k + stage.piece
    return count


@subroutine
def transfer(
    job: Job, address: int, box: int, sums: int, frame: Words, scratch: int
) -> None:
    """Have a packer or a finisher move a box, by tables of its operands' offsets."""
    code, operands, count, outer_axes = get(Transfer, address, 0)
    columns = get(Range, scratch + box, job.rank)
    depth = get(Range, scratch + box, job.rank + 1)
    rows = 1
    for axis in range(job.rank):
        rows *= get(Range, scratch + box, axis).size
    if rows == 0:  # they lie wholly in the padding
        return
    pitch, width = max(rows, columns.size, depth.size) + SLACK, columns.size
    for k in range(count):
        x = get(Operand, operands, k)
        of_rows = after(words(scratch + OFFSETS), 3 * k * pitch)
        of_columns, of_depth = after(of_rows, pitch), after(of_rows, 2 * pitch)
        start = start_of(x, frame, scratch)
        words(scratch + ENDS)[k] = start + x.end
        base = start + x.origin + (sums if x.buffer < 0 else 0)
        rows = over_rows(x, box, outer_axes, job.rank, 0, of_rows, scratch)
        if outer_axes:
            width = over_rows(x, box, 0, outer_axes, base, of_columns, scratch)
        else:
            along(x, job.rank, columns, base, of_columns, scratch)
        along(x, job.rank + 1, depth, 0, of_depth, scratch)
    parameters = address_of(after(frame, job.parameters))
    tables, ends = scratch + OFFSETS, scratch + ENDS
    block = Block(rows, width, depth.size, tables, pitch, ends, parameters)
    put(scratch + CALL, 0, block)
    call_kernel(code, words(scratch + CALL), 0, 0, 0, 0)
