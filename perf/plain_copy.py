"""The ceiling: a copy that reads and writes as many bytes as a case does."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np

from perf.numpy_peer import Array, Ways

_PIECE = 2**19


def ways(total_bytes: int, threads: int) -> Ways:
    """On one thread, and on all: a small copy is over before a thread wakes up."""
    size = total_bytes // 2
    src, dst = (buffer[:size] for buffer in _buffers(size.bit_length()))
    copies: dict[str, Callable[[Array, Array], None]]
    copies = {"": np.copyto, ", in pieces": _in_pieces}
    found: Ways = {f"1 thread{how}": partial(f, dst, src) for how, f in copies.items()}
    if threads > 1:
        parts = np.array_split(dst, threads), np.array_split(src, threads)
        mine, *others = zip(*parts, strict=True)
        pool = _pool(threads - 1)

        def split(
            copy: Callable[[Array, Array], None],
        ) -> None:  # np.copyto releases the GIL
            jobs = [pool.submit(copy, *part) for part in others]
            copy(*mine)
            for job in jobs:
                job.result()

        for how, copy in copies.items():
            found[f"{threads} threads{how}"] = partial(split, copy)
    return found


def _in_pieces(dst: Array, src: Array) -> None:
    """For a long copy the C library bypasses the cache, which is not always faster."""
    for start in range(0, src.size, _PIECE):
        dst[start : start + _PIECE] = src[start : start + _PIECE]


@cache
def _buffers(bits: int) -> tuple[Array, Array]:
    """Aligned as tilebook's are, and written: untouched pages all map to one."""
    raw = np.ones(2 * 2**bits + 64, np.uint8)
    src, dst = raw[-raw.ctypes.data % 64 :][: 2 * 2**bits].reshape(2, -1)
    return src, dst


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers)
