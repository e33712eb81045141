"""Lines of a oneDNN log, made to order."""

import io

from tilebook.formats.onednn_log import reader
from tilebook.formats.onednn_log.summary import summarize

START = "onednn_verbose,v1,primitive,"
CONV = "mb2_ic17oc32_ih9oh7kh3sh1dh0ph0_iw9ow5kw5sw1dw0pw0"


def line(primitive, tensors, problem, ms, kernel="jit:uni", **fields):
    """A line of oneDNN 3.6 or later. `tensors` is like "src f32 ab, dst s8 ba"."""
    tensors = (tensor.split() for tensor in tensors.split(","))
    descriptors = " ".join(f"{n}:{t}::blocked:{tag}::f0" for n, t, tag in tensors)
    fields = {"op": "exec", "engine": "cpu", "direction": "undef", "attrs": ""} | fields
    fields.setdefault("aux", "")
    return ("{0}{op},{engine},{1},{2},{direction},{3},{attrs},{aux},{4},{5}").format(
        START, primitive, kernel, descriptors, problem, ms, **fields
    )


def reorder(src, dst, shape, ms, **fields):
    return line("reorder", f"src {src}, dst {dst}", shape, ms, **fields)


def conv(ms, **fields):
    tensors = "src f32 aBcd16b, wei f32 ABcd16b16a, dst f32 aBcd16b"
    return line("convolution", tensors, CONV, ms, **fields)


def summary(*lines):
    return summarize(reader.read(io.StringIO("\n".join(lines))))


def topics(*lines):
    return [piece["topic"] for piece in summary(*lines)["advice"]]


INTO_BLOCKS = reorder("f32 abcd", "f32 aBcd16b", "2x17x9x9", 3)
PACK = reorder("f32 abcd", "f32 ABcd16b16a", "32x17x3x5", 1)
MATMUL = line("matmul", "src f32 ab, wei f32 ab, dst f32 ab", "2x3:3x4", 10)
