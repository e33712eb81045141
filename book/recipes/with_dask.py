"""Quantize and multiply a chunked array with Dask, with the same bits as one call."""

from collections.abc import Iterator
from contextlib import contextmanager

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import tilebook as tb


def quantized_matmul(x: da.Array, w: tb.Tensor, block: tuple | None = None) -> da.Array:
    """`tb.quantize(x, "u8", block=block) @ w`, for a matrix x and integer weights."""
    rows = block[0] if block else 1
    if rows is None:
        raise ValueError(f"block={block} spans all rows. Pass a height, or no block.")
    # A chunk has all of K, and only whole blocks of rows.
    x = x.rechunk((max(x.chunksize[0] // rows, 1) * rows, -1))
    if block:  # each chunk finds the scales of its own blocks
        how = {"block": block}
    else:  # one scale serves every chunk, so their range comes first
        how = {"quant": dask.delayed(tb.Quant.from_range)(x.min(), x.max(), "u8")}

    def multiply(chunk, w, **how):
        return np.asarray(tb.quantize(chunk, "u8", **how) @ w)

    chunks, meta = (x.chunks[0], w.shape[1]), np.empty((0, 0), np.float32)
    # Delayed, the weights go to each worker once, and not with each task.
    return x.map_blocks(multiply, dask.delayed(w), **how, chunks=chunks, meta=meta)


@contextmanager
def local_workers(count: int) -> Iterator[Client]:
    """Worker processes on this machine, which nothing outside it can reach."""
    with (
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            # Even without a dashboard, the scheduler would claim port 8787.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(tb.set_num_threads, 1)  # Dask has the cores; tilebook must not too
        yield client
