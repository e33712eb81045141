"""Matmul, brgemm and conv: which kernel takes a term, and with what sizes.

sums.cl          the types that all three kernels sum in
strips.cl        tables of offsets, which turn any product into one GEMM
local_tiles.cl   that GEMM in the shape for a GPU
vector_tiles.cl  and in the shape for a CPU
product.cl       the general path
"""

from itertools import chain
from math import prod

from tilebook.backends import Implementation, Kernel
from tilebook.backends.opencl.device import kernel_shape, queue
from tilebook.backends.opencl.launch import Job
from tilebook.backends.opencl.product.strips import STRIP, Tables, tables
from tilebook.backends.opencl.product.terms import Pass, by_terms
from tilebook.backends.opencl.program import Compiled, read
from tilebook.core import dtypes
from tilebook.lowering import Declined
from tilebook.problems.product import Product

# For a GPU: 16 x 16 work-items with 4 x 4 sums each take 8 KB of local memory, and few
# enough registers for several groups to share a core. A device may allow fewer items.
SIDES = (16, 8, 4)
TILE = 4
# For a CPU: a block's rows and columns, and the depth of its panels. The first takes
# 160 KB, to stay in L2, and packs one vector for about 50 that it multiplies. The
# second fits the 32 KB that every device has.
BLOCKS = ((96, 128, 128), (48, 32, 32))
# Two multiply-add units with a latency of 4 need at least 8 sums under way. A row of 16
# lanes is two registers of AVX2's 16, four of NEON's 32, and one of AVX-512's 32.
TILE_ROWS, WIDE_TILE_ROWS = 6, 12
GENERAL_GROUP = 64
GENERAL_COST = 32  # a guess at how much longer a product takes there than in a tile


def _tiles(problem: Product) -> Kernel:
    return by_terms(problem, _local_job if kernel_shape() == "gpu" else _vector_job)


def _local_job(term: Pass) -> Job:
    found = _tables(term)
    for side in SIDES:
        if side * side > queue().device.max_work_group_size:
            continue
        block = side * TILE
        program = _tiled(term, "local_tiles", block, block, SIDE=side, TILE=TILE)
        if side * side <= program.max_group:
            words = f"{TILE} x {TILE} sums in each work-item's registers, "
            words += f"and a block of {block} x {block} through local memory"
            groups = found.blocks(block, block)
            return term.job(program, groups, side**2, found.numbers, words, block**2)
    raise Declined(f"the device allows no work-group of {SIDES[-1] ** 2} items")


def _vector_job(term: Pass) -> Job:
    if term.epilogue.bits[0] == 4:
        raise Declined("the result has four bits, and two blocks could share a byte")
    found, device = _tables(term), queue().device
    height = WIDE_TILE_ROWS if device.native_vector_width_float >= STRIP else TILE_ROWS
    for rows, columns, depth in BLOCKS:
        scratch = (rows + columns) * depth + rows * columns * (1 + term.grouped)
        if 4 * scratch <= device.local_mem_size:
            program = _tiled(
                term,
                "vector_tiles",
                rows,
                columns,
                STRIP,
                PANEL_DEPTH=depth,
                TILE_ROWS=height,
            )
            words = f"{height} x {STRIP} sums in vector registers, "
            words += f"from the packed panels of a block of {rows} x {columns}"
            groups = found.blocks(rows, columns)
            return term.job(program, groups, 1, found.numbers, words, rows * columns)
    raise Declined(f"the device has only {device.local_mem_size} bytes of local memory")


def _tables(term: Pass) -> Tables:
    if term.form.groups > 1 == term.form.columns.size:
        raise Declined("each group has one output channel, which would not fill a tile")
    return tables(term)


def _tiled(
    term: Pass, name: str, rows: int, columns: int, lanes: int = 1, **sizes: int
) -> Compiled:
    sizes |= {"BLOCK_ROWS": rows, "BLOCK_COLUMNS": columns}
    lines = [f"#define {size} {value}" for size, value in sizes.items()]
    each = (
        f"X({k}, {x.type}, {'NIBBLE' if dtypes.bits(x.spec.dtype) == 4 else 'WHOLE'})"
        for k, x in enumerate(term.operands[1:])
    )
    lines += f"#define EACH_SOURCE(X) {' '.join(each)}", read("strips")
    return term.program(name, "\n".join(lines), lanes)


def _general_job(term: Pass) -> Job:
    form = term.form
    columns = form.columns._replace(size=form.columns.size * form.groups)
    # Neighbouring work-items write neighbouring elements.
    dims = sorted(
        (*form.batch, *form.rows, columns),
        key=lambda dim: abs(term.digits(dim)[0][0].stride),
    )
    items, depth = prod(dim.size for dim in dims), form.depth
    numbers = [items, len(dims), prod(dim.taps for dim in dims) * bool(depth.size)]
    numbers += term.resume, dims.index(columns), form.columns.size, *term.reaches
    digits: list[tuple[int, int, int]] = []
    for dim in (*dims, depth):
        numbers += dim.size, dim.taps, dim.stride, dim.dilation, dim.before
        numbers += term.limit(dim), dim not in form.rows
        for own in term.digits(dim):
            if len(own) == 1:
                numbers += own[0].stride, 0, 0
            else:
                moving = [digit for digit in own if digit.stride and digit.extent > 1]
                numbers += 0, len(digits), len(moving)
                digits += moving
    program = term.program("product")
    size = min(GENERAL_GROUP, program.max_group)
    words = "a work-item sums one element, and finds each offset from its index"
    numbers += chain(*digits)
    return term.job(
        program, -(-items // size), size, numbers, words, size * GENERAL_COST
    )


IMPLEMENTATIONS = (
    Implementation("tiles", _tiles),
    Implementation("general", lambda problem: by_terms(problem, _general_job)),
)
