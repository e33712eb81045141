"""The ceiling: a copy that reads and writes as many bytes as a case does."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np

from perf.numpy_peer import Array, Ways


def ways(total_bytes: int, threads: int) -> Ways:
    """On one thread, and on all: a small copy is over before a thread wakes up."""
    size = total_bytes // 2
    src, dst = (buffer[:size] for buffer in _buffers(size.bit_length()))
    found: Ways = {"1 thread": partial(np.copyto, dst, src)}
    if threads > 1:
        parts = np.array_split(dst, threads), np.array_split(src, threads)
        mine, *others = zip(*parts, strict=True)
        pool = _pool(threads - 1)

        def split() -> None:  # np.copyto releases the GIL
            jobs = [pool.submit(np.copyto, *part) for part in others]
            np.copyto(*mine)
            for job in jobs:
                job.result()

        found[f"{threads} threads"] = split
    return found


@cache
def _buffers(bits: int) -> tuple[Array, Array]:
    """Aligned as tilebook's are, and written: untouched pages all map to one."""
    raw = np.ones(2 * 2**bits + 64, np.uint8)
    src, dst = raw[-raw.ctypes.data % 64 :][: 2 * 2**bits].reshape(2, -1)
    return src, dst


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers)
