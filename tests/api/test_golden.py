"""Buffers and choices that oneDNN recorded; conftest.py says where they are found."""

import zlib
from math import prod

import numpy as np

import tilebook as tb
from tests.support import TYPES, poisoned


def test_reorder_into_every_tag(backend, golden):
    for line in golden("layouts.jsonl"):
        x = np.arange(prod(line["shape"]), dtype=np.int32).reshape(line["shape"])
        y = poisoned(line["shape"], line["tag"], "s32")
        tb.reorder(x, out=y, backend=backend)
        assert (y.data.nbytes, zlib.crc32(y.data)) == (line["size"], line["crc32"]), (
            line
        )


def test_concat(fast_backend, golden):
    for line in golden("concat.jsonl"):
        xs = []
        for i, shape in enumerate(line["src_shapes"]):
            x = ((np.arange(prod(shape)) + 37 * i) % 101).reshape(shape)
            x = x.astype(np.float32).astype(TYPES[line["src_dtypes"][i]])
            xs.append(tb.reorder(x, line["src_tags"][i], backend="reference"))
        plan = tb.plan(
            tb.concat,
            xs,
            axis=line["axis"],
            layout=None if line["requested_tag"] == "any" else line["requested_tag"],
            dtype=line["dst_dtype"],
            backend=fast_backend,
        )
        plan.out.data.view(np.uint8)[:] = 0xFF
        y = plan.run()
        assert list(y.layout.strides) == line["dst_strides"], line
        assert zlib.crc32(y.data.view(np.uint8)) == line["crc32"], line
        assert (plan.impl == f"{fast_backend}:simple") == line["simple"], line
