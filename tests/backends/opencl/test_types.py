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
from tilebook.backends.opencl.epilogue.expression import c_name  # noqa: E402
from tilebook.core.storage import HostBuffer  # noqa: E402


def carrier_of(src, dst):
    if src in FLOATS or dst in FLOATS:
        return "double" if "f64" in (src, dst) else "float"
    return "ulong" if src == "u64" else "long"


@cache
def converter(carrier, lanes):
    loads = stores = ""
    for number, name in enumerate(map(c_name, TYPES)):
        if name != "f64" or carrier == "double":
            at = f"((global {name}_lanes *)buffer)[get_global_id(0)]"
            loads += f"case {number}: x = TO({carrier}, load_{name}({at})); break;\n"
            value = "TO(float, x)" if name in FLOATS and name != "f64" else "x"
            stores += f"case {number}: {at} = store_{name}({value}); break;\n"
    source = f"""{program.types(carrier, carrier == "double", lanes)}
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
@pytest.mark.parametrize("lanes", [1, 16])
def test_every_pair(src, lanes):
    x = edge_values(src)
    # Whole vectors; and PoCL would compile again for a small range.
    x = np.resize(x, max(-(-x.size // 16) * 16, 2**16))
    source, numbers = DeviceBuffer.upload(HostBuffer.of(x)), list(TYPES)
    for dst, dtype in TYPES.items():
        result = DeviceBuffer.allocate(x.size * dtype.itemsize)
        kernel = converter(carrier_of(src, dst), lanes)
        kernel.set_args(
            *(source.space, np.int32(numbers.index(src))),
            *(result.space, np.int32(numbers.index(dst))),
        )
        cl.enqueue_nd_range_kernel(device.queue(), kernel, (x.size // lanes,), (1,))
        y = np.asarray(result.to_host()).view(dtype)
        assert_same_bits(y, ref.convert(x, dtype), any_nan=True)
