"""The shape for a GPU: the numbers that nest.cl and gather.cl read."""

import numpy as np

from tilebook.backends.opencl.device import kernel_shape, queue
from tilebook.backends.opencl.launch import Job, Launch, group_size
from tilebook.backends.opencl.program import compiled
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.nest.loops import Loop, Nest
from tilebook.lowering.nest.panels import Panels

PATCH = 2048  # elements for one work-group; a power of two
BANKS = 32  # of local memory; also the work-items that run in step
LOCAL_ELEMENTS = PATCH + PATCH // 2  # the most that a patch takes, with its pitch


def patch_job(nest: Nest, epilogue: Epilogue, buffers: tuple[int, ...]) -> Job:
    unread = (0,) * (len(buffers) - len(nest.origins))  # by a nest of padding
    loops = [Loop(loop.extent, loop.strides + unread) for loop in nest.loops]
    one_step = Loop(1, (0,) * len(buffers))
    row = loops.pop() if loops else one_step
    across = Loop(row.extent + nest.zeros, row.strides)
    staged, k = _transposed(loops, row, epilogue)
    down = loops.pop(k) if loops else one_step
    width, height = patch_shape(across.extent, down.extent, staged is not None)
    numbers = [across.extent, *across.strides, down.extent, *down.strides]
    numbers += 0 if unread else row.extent, _log(width), _log(height)
    numbers.append(pitch(width, height))

    program = compiled("nest", epilogue, _definitions(staged))
    steps = [nest.origins[0], *(loop.strides[0] for loop in (*loops, down))]
    whole_bytes = row.strides[0] == 1 and not any(
        n % 2 for n in [across.extent, *steps]
    )
    through = "" if staged is None else ", transposed in local memory"
    return Job(
        Launch(program, epilogue, buffers, group_size(program), whole_bytes),
        Nest(nest.origins + unread, tuple(loops)),
        -(-across.extent // width) * -(-down.extent // height),
        numbers,
        nest.size,
        f"a work-group takes {height} rows of {width}{through}",
    )


def patch_shape(across: int, down: int, transposed: bool) -> tuple[int, int]:
    """The width and height: a transpose wants both long, anything else the width."""
    across, down = 1 << _log(across), 1 << _log(down)
    height = min(down, PATCH // min(across, BANKS if transposed else PATCH))
    return min(across, PATCH // height), height


def pitch(width: int, height: int) -> int:
    """The distance between a patch's columns in local memory. If it were the height,
    a row's elements would lie in one bank, and be read one after another."""
    rows_in_step = max(1, BANKS // width)
    return height + rows_in_step if rows_in_step < height else height


def gather_job(panels: Panels, epilogue: Epilogue, buffers: tuple[int, ...]) -> Job:
    """For panels whose tile is one row."""
    (tile, lines, _), places, nest = panels
    copies = sum(tile.real)
    lanes = [np.arange(copies)]
    for fetch, starts in zip(tile.fetches, lines[1:], strict=True):
        line, element = np.divmod(np.ravel(fetch.picks or ()), fetch.length)
        lanes.append(starts[line] + element)
    numbers = [len(places), len(tile.real), copies]
    numbers += np.concatenate([places, np.transpose(lanes)]).ravel().tolist()
    program = compiled("gather", epilogue)
    return Job(
        Launch(program, epilogue, buffers, group_size(program)),
        nest,
        1,
        numbers,
        nest.size * len(places) * copies,
        f"a work-group gathers {len(places)} blocks of {len(tile.real)}",
    )


def _transposed(
    loops: list[Loop], row: Loop, epilogue: Epilogue
) -> tuple[int | None, int]:
    """The first source whose neighbours lie along an outer loop, and that loop. If
    there is none, a patch goes down the loop just outside the row."""
    if kernel_shape() == "gpu":
        for source, bits in enumerate(epilogue.bits[1:]):
            fits = LOCAL_ELEMENTS * max(bits, 8) // 8 <= queue().device.local_mem_size
            for k, loop in enumerate(loops):
                along = abs(loop.strides[source + 1])
                if fits and along == 1 < abs(row.strides[source + 1]):
                    return source, k
    return None, -1


def _definitions(staged: int | None) -> str:
    if staged is None:
        return ""
    return (
        f"#define STAGED {staged}\n"
        f"#define STAGED_SOURCE SOURCE_{staged}\n"
        f"#define LOCAL_ELEMENTS {LOCAL_ELEMENTS}\n"
        f"typedef src{staged}_bits staged_bits;"
    )


def _log(n: int) -> int:
    """Rounded up."""
    return (n - 1).bit_length()
