"""Offsets past 2**31 elements and 2**32 bytes, in real buffers.

The sparse views touch a few pages of theirs. The dense case needs 7 GB.
"""

from functools import partial

import numpy as np
import pytest

import tilebook as tb
from tests.support import THOROUGH, assert_same_bits, dtype_of
from tilebook import dispatch
from tilebook.api.tensor import bind
from tilebook.core.spec import Spec

pytestmark = pytest.mark.skipif(not THOROUGH, reason="needs TILEBOOK_TESTS=thorough")

# Each primitive, and the shapes of its operands.
CALLS = {
    "reorder": (tb.reorder, [(19, 35)]),
    "concat": (lambda *xs, **k: tb.concat(xs, 1, **k), [(19, 35), (19, 6)]),
    "shuffle": (partial(tb.shuffle, groups=5), [(19, 35)]),
    "binary": (partial(tb.binary, "add"), [(19, 35), (19, 35)]),
    "quantize": (partial(tb.quantize, dtype="s8", block=(1, 8)), [(19, 35)]),
    "matmul": (tb.matmul, [(19, 35), (35, 21)]),
    "brgemm": (tb.brgemm, [(3, 19, 35), (3, 35, 21)]),
    "conv": (partial(tb.conv, padding=1), [(2, 5, 6, 7), (19, 5, 3, 3)]),
    "reduce": (partial(tb.reduce, "sum", axis=1), [(3, 19, 35)]),
    # Whole numbers hide how the statistics are rounded.
    "softmax": (partial(tb.softmax, log=True, dtype="s8"), [(19, 35)]),
    "layer_norm": (partial(tb.layer_norm, axis=0, dtype="s8"), [(19, 35)]),
    "pool": (partial(tb.pool, "max", kernel_size=3, padding=1), [(2, 19, 6, 7)]),
    # Equal scores, and as many keys as leave their mean exact.
    "attention": (partial(tb.attention, scale=0), [(2, 19, 5), (2, 32, 5), (2, 32, 7)]),
}


class Far:
    """A view whose last index along one axis lies `reach` elements from its first.

    Its slabs are copied in and out without a kernel, which could wrap the same way.
    """

    def __init__(self, shape, dtype, axis, reach, backend):
        self.axis, self.shape = axis, np.moveaxis(np.empty(shape), axis, 0).shape
        step = reach // (shape[axis] - 1) + 1
        strides = [step, *tb.Layout(self.shape[1:]).strides]
        strides.insert(axis % len(shape), strides.pop(0))
        layout, self.dtype = tb.Layout.from_strides(shape, strides), dtype
        self.starts = [i * step * dtype.itemsize for i in range(shape[axis])]
        if backend == "numba":
            self.tensor = tb.empty(layout, dtype)
        else:
            spec = Spec(layout, dtype)
            self.tensor = bind(spec, dispatch.load(backend).allocate(spec.nbytes))

    def write(self, values):
        for start, slab in zip(
            self.starts, np.moveaxis(values, self.axis, 0), strict=True
        ):
            data = slab.flatten().view(np.uint8)
            if self.tensor.device == "cpu":
                self.tensor.data.view(np.uint8)[start : start + data.size] = data
            else:
                import pyopencl as cl

                from tilebook.backends.opencl.device import queue

                space = self.tensor._buffer.space
                cl.enqueue_copy(queue(), space, data, dst_offset=start)
        return self.tensor

    def read(self):
        size = np.prod(self.shape[1:]).item() * self.dtype.itemsize
        slabs = [self.tensor._buffer.part(at, size).to_host() for at in self.starts]
        values = np.concatenate(slabs).view(self.dtype).reshape(self.shape)
        return np.moveaxis(values, 0, self.axis)


def skip_if_refused(backend, nbytes):
    """A device may be too small, if it says so."""
    if backend == "opencl":
        from tilebook.backends.opencl.device import queue

        if nbytes > (most := queue().device.max_mem_alloc_size):
            with pytest.raises(MemoryError, match=f"{most}.*Split the tensor"):
                dispatch.load(backend).allocate(nbytes)
            pytest.skip(f"the device refuses a buffer past {most:,} bytes")


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize(
    ("dtype", "reach"), [("s8", 2**31), ("s8", 2**32), ("f32", 2**30), ("f32", 2**31)]
)
def test_sparse_views(fast_backend, name, axis, dtype, reach):
    (call, shapes), dtype = CALLS[name], dtype_of(dtype)
    skip_if_refused(fast_backend, (reach + 2**12) * dtype.itemsize)
    far = partial(Far, axis=axis, backend=fast_backend)
    random = np.random.default_rng(0)
    values = [random.integers(-9, 10, shape).astype(dtype) for shape in shapes]
    expected = call(*values, backend="reference")
    xs = [far(x.shape, dtype, reach=reach).write(x) for x in values]
    # As many bytes as the inputs, whatever the result's type.
    out_reach = reach * dtype.itemsize // expected.dtype.itemsize
    out = far(expected.shape, expected.dtype, reach=out_reach)
    out.write(np.full(expected.shape, 101, expected.dtype))
    result = call(*xs, out=out.tensor)
    assert_same_bits(out.read(), expected)
    assert result.quant == expected.quant


def test_a_dense_tensor_past_2_to_the_32(fast_backend):
    rows, columns = 2**16 + 3, 2**16 + 6
    skip_if_refused(fast_backend, rows * columns)
    device, random = dispatch.load(fast_backend).DEVICE, np.random.default_rng(0)
    a, b = (random.integers(-60, 60, n, "i1") for n in [(rows, 1), (1, columns)])
    x = tb.binary("add", tb.asarray(a).to(device), tb.asarray(b).to(device))
    q = tb.quantize(x, "s4", axis=0)
    assert x.layout.span == rows * columns > 2**32
    edges = [n // columns + d for n in (2**31, 2**32) for d in (-1, 0, 1)]
    for i in [0, *edges, rows - 1, *random.integers(rows, size=50)]:
        row = a[i : i + 1] + b
        assert_same_bits(x[i : i + 1], row)
        expected = tb.quantize(row, "s4", axis=0, backend="reference")
        assert_same_bits(q[i : i + 1], expected)
        assert q[i : i + 1].quant == expected.quant
