"""Every load of types.cl into every store, in one program for each carrier.

A program for each of the 342 pairs would take minutes to compile.
"""

from functools import cache

import numpy as np
import pytest

import tilebook_reference as ref
from tests.support import FLOATS, TYPES, assert_same_bits, edge_values

cl = pytest.importorskip("pyopencl")

from tilebook.backends.opencl import device, program  # noqa: E402
from tilebook.backends.opencl.buffer import DeviceBuffer  # noqa: E402
from tilebook.core.storage import HostBuffer  # noqa: E402


def carrier_of(src, dst):
    if src in FLOATS or dst in FLOATS:
        return "double" if "f64" in (src, dst) else "float"
    return "ulong" if src == "u64" else "long"


@cache
def converter(carrier):
    loads = stores = ""
    for number, name in enumerate(map(program.c_name, TYPES)):
        if name != "f64" or carrier == "double":
            at = f"((global {name}_bits *)buffer)[get_global_id(0)]"
            loads += f"case {number}: x = load_{name}({at}); break;\n"
            stores += f"case {number}: {at} = store_{name}(x); break;\n"
    source = f"""{program.types(carrier, uses_f64=carrier == "double")}
        kernel void convert(global char *src, int from, global char *dst, int to) {{
            carrier x = 0;
            global char *buffer = src;
            switch (from) {{ {loads} }}
            buffer = dst;
            switch (to) {{ {stores} }}
        }}"""
    return cl.Kernel(program.build(source), "convert")


@pytest.mark.usefixtures("opencl")
@pytest.mark.parametrize("src", TYPES)
def test_every_pair(src):
    x = edge_values(src)
    x = np.resize(x, max(x.size, 2**16))  # PoCL would compile again for a small one
    source, numbers = DeviceBuffer.upload(HostBuffer.of(x)), list(TYPES)
    for dst, dtype in TYPES.items():
        result = DeviceBuffer.allocate(x.size * dtype.itemsize)
        kernel = converter(carrier_of(src, dst))
        kernel.set_args(
            *(source.space, np.int32(numbers.index(src))),
            *(result.space, np.int32(numbers.index(dst))),
        )
        cl.enqueue_nd_range_kernel(device.queue(), kernel, x.shape, (1,))
        y = np.asarray(result.to_host()).view(dtype)
        assert_same_bits(y, ref.convert(x, dtype), any_nan=True)
