"""The book's Dask recipe, on worker processes, gives the bits of a single call."""

import os
import pickle
import sys

import numpy as np
import pytest

import tilebook as tb
from tests.support import IN_CI, THOROUGH, assert_same_bits

if not IN_CI:
    pytest.importorskip("distributed")

import dask.array as da
from dask.sizeof import sizeof
from dask.tokenize import tokenize

from book.recipes.with_dask import local_workers, quantized_matmul


def random(*shape, seed=0):
    """Rows of very different ranges, so that a chunk's own scale would show."""
    rng = np.random.default_rng(seed)
    return rng.standard_normal(shape, "f4") * rng.lognormal(size=(shape[0], 1)).astype(
        "f4"
    )


def test_a_cluster_gives_the_bits_of_one_call():
    x = random(150, 96)
    w = tb.pack_weights(
        tb.quantize(random(96, 40, seed=1), "s8", axis=1), src_dtype="u8"
    )
    # Neither way do these chunks hold whole blocks, and the last has one row.
    chunked = da.from_array(x, chunks=((21, 50, 50, 28, 1), (40, 56)))
    blocks = [None, (4, 32), *[(1, None), (7, 5)] * THOROUGH]
    expected = [tb.quantize(x, "u8", block=block) @ w for block in blocks]
    with local_workers(2) as client:
        pids = set(client.run(os.getpid).values())
        assert len(pids - {os.getpid()}) == 2
        for block, whole in zip(blocks, expected, strict=True):
            y = quantized_matmul(chunked, w, block)
            assert y.numblocks[0] > 2
            assert_same_bits(y.compute(), whole)
        # A Tensor comes back from a worker with its layout and its scales.
        again = client.submit(
            tb.quantize, x, "s4", axis=0, backend="reference"
        ).result()
        assert again.quant == tb.quantize(x, "s4", axis=0, backend="reference").quant


def test_blocks_that_span_the_chunks_are_refused():
    with pytest.raises(ValueError, match="spans all rows"):
        quantized_matmul(da.ones((4, 4)), None, (None, 1))


def token(value):
    return tokenize(value, ensure_deterministic=True)


def test_a_token_follows_the_contents():
    def make(seed=0, dtype="s4", **options):
        x = random(8, 64, seed=seed)
        return tb.quantize(x, dtype, block=(1, 32), **options, backend="reference")

    t = make()
    for value, twin in [
        (t, make()),
        (t.quant, make().quant),
        (t.layout, make().layout),
    ]:
        assert token(value) == token(twin) == token(pickle.loads(pickle.dumps(value)))
    rescaled = tb.asarray(t, tb.Quant(2 * t.quant.scale, block=(1, 32), saturate=True))
    others = [make(1), make(dtype="u4"), make(layout="ba"), t.T, t[:4], t[4:], rescaled]
    assert len(set(map(token, [t, *others]))) == 1 + len(others)


def test_the_token_of_a_view_ignores_its_neighbours():
    x = random(8, 64)
    view = tb.asarray(x)[:, :8]
    before = token(view)
    x[:, 8:] = 0
    assert token(view) == before
    x[7, 7] += 1
    assert token(view) != before


def test_dask_knows_how_much_memory_a_tensor_holds():
    t = tb.quantize(random(256, 256), "s4", block=(1, 32), backend="reference")
    held = t.data.nbytes + t.quant.scale.nbytes
    assert held < sizeof(t) == sys.getsizeof(t) < held + 256
