"""What stays on the device, in its pool, and on disk."""

import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilebook as tb
from tests.arithmetic import quarters
from tests.support import THOROUGH, assert_same_bits

cl = pytest.importorskip("pyopencl")

from tilebook.backends.opencl import buffer, device  # noqa: E402

pytestmark = pytest.mark.usefixtures("opencl")


@pytest.fixture
def traffic(monkeypatch):
    """Counts every way in which PyOpenCL copies to or from the host, or waits."""
    counts = Counter()

    def count(owner, name):
        original = getattr(owner, name)

        def counted(*args, **kwargs):
            if name != "Buffer" or "hostbuf" in kwargs:
                counts[name] += 1
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, counted)

    for name in ("enqueue_copy", "enqueue_map_buffer", "wait_for_events", "Buffer"):
        count(cl, name)
    count(cl.CommandQueue, "finish")
    count(cl.Event, "wait")
    return counts


def chain(a, b, quant, **how):
    joined = tb.concat([a, tb.reorder(b, "aBc4b", **how)], 1, **how)
    mixed = tb.shuffle(joined, groups=2, **how)[:, 2:].transpose(0, 2, 1)
    total = tb.binary("add", mixed, mixed, dtype="u8", quant=quant, **how)
    return tb.dequantize(total, layout="acb", **how)


def test_a_chain_with_quants_copies_nothing_and_never_waits(traffic):
    quant = tb.Quant(np.linspace(4, 9, 5), 3, axis=1)
    on_host = [
        tb.quantize(quarters((2, 6, 5), seed), "s8", axis=1, backend="reference")
        for seed in (0, 1)
    ]
    a, b = (x.to("opencl") for x in on_host)
    assert traffic == {"Buffer": 4}  # the numbers and the scales of each

    # Nothing in the queue can start until this is set: a wait would never end.
    gate = cl.UserEvent(device.queue().context)
    cl.enqueue_barrier(device.queue(), wait_for=[gate])
    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(chain, a, b, quant).result(timeout=120)
            traffic.clear()  # that sent each plan's loops, and the Quant, once
            y = thread.submit(chain, a, b, quant).result(timeout=120)
        finally:
            gate.set_status(cl.command_execution_status.COMPLETE)
    assert not traffic
    assert_same_bits(y, chain(*on_host, quant, backend="reference"))
    assert traffic == {"enqueue_copy": 1}


def test_a_loop_reuses_its_buffers():
    x = tb.asarray(np.ones(5000, "f4")).to("opencl")
    tb.reorder(tb.reorder(x))
    before = buffer.pool().managed_bytes
    for _ in range(20):
        y = tb.reorder(tb.reorder(x))
        del y
    assert 0 < buffer.pool().managed_bytes <= before
    assert isinstance(tb.reorder(x)._buffer.space, cl.tools.PooledBuffer)


def test_the_pool_gives_back_what_it_holds_too_much_of(monkeypatch):
    buffer.DeviceBuffer.allocate(2**20)
    assert buffer.pool().held_blocks
    monkeypatch.setattr(buffer, "HELD_SHARE", 0)
    kept = buffer.DeviceBuffer.allocate(1)
    assert (buffer.pool().held_blocks, kept.size) == (0, 1)


def test_the_largest_buffer_and_one_byte_more():
    limit = device.queue().device.max_mem_alloc_size
    assert buffer.DeviceBuffer.allocate(limit).space.size == limit
    with pytest.raises(MemoryError, match=f"{limit + 1} bytes.*{limit}.*Split"):
        buffer.DeviceBuffer.allocate(limit + 1)


@pytest.mark.skipif(not THOROUGH, reason="two processes start PoCL from nothing")
def test_a_second_process_finds_its_programs_on_disk(tmp_path):
    if device.queue().device.platform.name != "Portable Computing Language":
        pytest.skip("other drivers keep their caches elsewhere")
    code = """if True:
        import numpy as np, sys, tilebook as tb
        tb.reorder(np.ones(int(sys.argv[1]), "f4"), dtype="u8", backend="opencl")"""
    env = os.environ | {"POCL_CACHE_DIR": str(tmp_path), "POCL_KERNEL_CACHE": "1"}

    def binaries(size):
        subprocess.run([sys.executable, "-c", code, size], env=env, check=True)
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.so")}

    assert binaries("5") == binaries("77") != {}
