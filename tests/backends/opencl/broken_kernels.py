"""For test_oclgrind.py to run: the library's kernel with one fault put in at a time.

They run last, since the faulty programs stay in the cache. No result is looked at,
so only a report can make these fail.
"""

import numpy as np
import pytest

import tilebook as tb
from tilebook.backends.opencl import program

FAULTS = {
    "none": ("", ""),
    "no barrier": ("barrier(CLK_LOCAL_MEM_FENCE);", ""),
    "no edge": ("if (y < rows) patch[", "patch["),
    "half a byte each": ("(DST_WIDTH == 4 ? 2 : 1)", "1"),
}


@pytest.mark.oclgrind
@pytest.mark.parametrize("shape", ["gpu"], indirect=True)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_transpose(shape, fault, monkeypatch):
    read = program.read
    assert FAULTS[fault][0] in read("nest")
    monkeypatch.setattr(program, "read", lambda x: read(x).replace(*FAULTS[fault]))
    program.compiled.cache_clear()
    tb.reorder(tb.asarray(np.ones((6, 5), "f4")).to("opencl"), "ba", dtype="u4")
