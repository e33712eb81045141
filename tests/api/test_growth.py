"""A job ten times the size takes at most ten times the calls and the memory.

Each is measured the first time that its size is seen, so planning counts too.
"""

import io
from functools import partial

import numpy as np
import pytest

import tilebook as tb
from tests.growth import function_calls, peak_bytes
from tilebook.formats.benchdnn.cases import Batch
from tilebook.formats.benchdnn.drivers import describe
from tilebook.formats.onednn_log.reader import read
from tilebook.formats.onednn_log.summary import summarize


def ones(*shape):
    return np.ones(shape, "f4")


def image(n):
    return ones(1, 24, n, 56)


def log(n):
    line = (
        "onednn_verbose,exec,cpu,reorder,jit:uni,undef,src_f32::blocked:abcd:f0 "
        "dst_f32::blocked:aBcd8b:f0,,,1x{}x7x7,0.5\n"
    )
    text = "".join(map(line.format, range(n)))
    return lambda: summarize(read(io.StringIO(text)))


def batch(n):
    words = ["--reorder", "--sdt=f32,s8", *(f"{n}x{k}" for k in range(n))]
    return lambda: list(map(describe, Batch(words)))


# From a size to a call of that size. A move's plan does not grow at all.
MOVES = {
    "reorder": lambda n: partial(tb.reorder, image(n), "nChw16c"),
    "concat": lambda n: partial(tb.concat, [image(n), image(n)], 1),
    "shuffle": lambda n: partial(tb.shuffle, image(n), groups=3),
    "binary": lambda n: partial(tb.binary, "add", image(n), ones(24, 1, 1)),
    "quantize": lambda n: partial(tb.quantize, ones(n, 1024), "s8", block=(1, 32)),
}
OTHERS = {
    "matmul": lambda n: partial(tb.matmul, ones(n, 64), ones(64, 64)),
    "conv": lambda n: partial(tb.conv, image(n), ones(16, 24, 3, 3)),
    "inputs of a concat": lambda n: partial(tb.concat, [ones(2, 8)] * n),
    "blocks of a brgemm": lambda n: partial(
        tb.brgemm, [ones(6, 8)] * (n // 4), [ones(8, 16)] * (n // 4)
    ),
    "gguf": lambda n: (
        lambda: tb.gguf.decode(tb.gguf.encode(ones(n, 1024), "Q4_0"), (n, 1024), "Q4_0")
    ),
    "log": log,
    "batch": batch,
}


def growth(job, measure, size):
    """The sizes next to those measured compile the same kernels first."""
    for n in (size + 48, 10 * size + 48):
        job(n)()
    return measure(job(10 * size)) / measure(job(size))


@pytest.mark.parametrize("name", [*MOVES, *OTHERS])
def test_calls_and_memory_grow_as_the_job_does(name):
    job = (MOVES | OTHERS)[name]
    assert growth(job, function_calls, 48) < (2 if name in MOVES else 11)
    assert growth(job, peak_bytes, 24) < 12
