"""Every address that a product's schedule can touch, traced.

The real loops run, but their kernels are stand-ins, which work out from the records
what the real ones would read and write. Each must lie in its own buffer, each result
must be written once, and each sum must have all of its products.
"""

import ctypes
from collections import Counter
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

import tilebook as tb
from tests.backends.numba.emulation import at_level
from tests.products import convolved
from tests.support import THOROUGH, dtype_of
from tilebook.backends.numba import pool
from tilebook.backends.numba.product import driver, job, levels, movers, records
from tilebook.core import dtypes
from tilebook.lowering.product import schedule
from tilebook.lowering.product.views import SCRATCH

KERNEL = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 5)


def words(address, count, first=0):
    return np.array((ctypes.c_int64 * count).from_address(address + 8 * first))


def record(kind, address):
    return kind(*words(address, len(kind._fields)).tolist())


def bits(name):
    return dtypes.bits(dtypes.BY_NAME[name])


class Tracer:
    def __init__(self):
        self.faults, self.alive, self.buffers = [], [], []
        self.written, self.products = Counter(), 0

    def stand_in(self, trace):
        def compile_it(variant):
            def kernel(*arguments):
                try:
                    trace(variant, *arguments)
                except Exception as fault:  # ctypes would only print it
                    self.faults.append(fault)

            self.alive.append(KERNEL(kernel))
            address = ctypes.cast(self.alive[-1], ctypes.c_void_p).value
            return SimpleNamespace(address=address)

        return compile_it

    def touch(self, view, starts, length):
        """`length` bits from each of some addresses."""
        if view.buffer == SCRATCH:
            scratch = int.from_bytes(pool._scratch.held[0], "little")
            low, high = scratch + records.BLOCKS, scratch + self.job.scratch_bytes
        else:
            low = self.buffers[view.buffer].address
            high = low + self.job.specs[view.buffer].nbytes
        assert 8 * low <= np.min(starts), view
        assert np.max(starts) + length <= 8 * high, view

    def sweep(self, micro, address, row, rows, column, columns):
        for i, j in product(
            range(0, rows, micro.rows), range(0, columns, micro.columns)
        ):
            height, width = min(micro.rows, rows - i), min(micro.columns, columns - j)
            self.tile(micro, address, row + i, height, column + j, width)

    def tile(self, micro, address, row, rows, column, columns):
        call = record(records.Tiles, address)
        views = next(x.views for x in self.job.tile_sets if micro in x.tiles)
        assert micro.masked or columns == micro.columns
        size = 1 + len(micro.factors)
        runs = words(call.runs, call.run_count * size).reshape(-1, size)
        self.products += rows * columns * runs[:, 0].sum() * micro.step
        for k, read in enumerate(micro.factors + micro.results):
            view, unit = views[k], bits(read.type)
            whole = read.role == "sums" or (read.role == "b" and call.b_is_padded)
            n = np.arange(
                micro.columns if whole and read.columns == "dense" else columns
            )
            table = words(call.columns, records.COLUMN_PITCH, k * records.COLUMN_PITCH)
            first = n if read.columns == "gather" else n - n % micro.width
            at = table[(column + first) // micro.column_step]
            if read.columns == "dense":
                at = at + (n - first) * unit * (
                    micro.b_group if read.role == "b" else 1
                )
            if read.by_row:
                at = at + words(call.rows, rows, k * records.ROW_PITCH + row)[:, None]
            if read.role == "sums":
                if call.resumes or not call.finishes or not self.job.plan.fused:
                    self.touch(view, at, unit)
            elif k >= len(micro.factors):
                self.touch(view, at, unit)
                if read.role == "dst" and call.finishes:
                    self.written.update(at.ravel().tolist())
            else:
                for steps, *offsets in runs:
                    self.factor(micro, read, view, at + offsets[k], steps, call)

    def factor(self, micro, read, view, at, steps, call):
        unit = bits(read.type)
        if read.role == "a" and micro.lanes == "channels":
            self.touch(view, [at, at + (steps - 1) * 8 * call.a_stride], unit)
        elif read.role == "a" or (read.role == "b" and micro.lanes == "k"):
            self.touch(view, at, steps * micro.step * unit)
        elif read.role == "b":
            last = (steps * micro.dot.steps - 1) * 8 * call.b_stride
            self.touch(view, [at, at + last], micro.b_group * unit)
        else:
            self.touch(view, at, unit)

    def transfer(self, kernel, address, *_):
        call, plan = record(records.Block, address), self.job.plan
        m, (stage,) = plan.matrices, plan.stages
        transfers = [
            not plan.fused and movers.finisher(plan),
            stage.method.copies_a and movers.packer_of_a(m, stage),
            stage.method.copies_b and movers.packer_of_b(m, stage),
        ]
        views = next(x.views for x in transfers if x and x.kernel == kernel)
        for k, view in enumerate(views):
            sides = (
                words(call.offsets, count, (3 * k + side) * call.pitch)
                for side, count in enumerate(call[:3])
            )
            at = sum(np.ix_(*sides))
            self.touch(view, at, view.bits)
            if k == 0:
                assert len(np.unique(at)) == at.size
            if k == 0 and isinstance(kernel, movers.Finisher):
                self.written.update(at.ravel().tolist())


def traced(monkeypatch, level, primitive, *operands, **options):
    """The tracer after one call, and the call's result."""
    tracer, launcher = Tracer(), driver.launcher

    def keep_job(*arguments):
        tracer.job = job.WrittenJob(*arguments)
        return tracer.job

    def on_one_thread(kernel, table, parts, **how):
        launched = launcher(kernel, table, 1, **how)

        def bind(buffers):
            tracer.buffers = buffers
            return launched.bind(buffers)

        return type(launched)(bind)

    with monkeypatch.context() as patch, at_level(level, emulated=True):
        patch.setattr(driver, "micro_kernel", tracer.stand_in(tracer.sweep))
        patch.setattr(job, "transfer_kernel", tracer.stand_in(tracer.transfer))
        patch.setattr(driver, "WrittenJob", keep_job)
        patch.setattr(driver, "launcher", on_one_thread)
        patch.setattr(driver, "_zero_padding", lambda problem: [])
        result = primitive(*operands, **options)
    assert not tracer.faults
    assert set(tracer.written.values()) == {1}
    assert len(tracer.written) == np.prod(result.shape)
    return tracer, result


def tensor(rng, shape, tags, dtype):
    layout = tb.Layout(tuple(map(int, shape)), str(rng.choice(tags)))
    return tb.empty(layout, dtype_of(dtype))


@pytest.fixture(params=range(400 if THOROUGH else 40))
def drawn(request, monkeypatch, restored_threads):
    """A generator, a level and two types; on a machine with caches of any size."""
    rng = np.random.default_rng(request.param)
    size = int(rng.choice([1, 4, 32])) << 10
    monkeypatch.setattr(levels, "cache_bytes", lambda: (size, 16 * size))
    monkeypatch.setattr(schedule, "TASK_PRODUCTS", 100)
    tb.set_num_threads(int(rng.integers(1, 4)))
    types = rng.choice(["f32 f32", "bf16 bf16", "u8 s8", "s8 s8", "f32 s4"]).split()
    return rng, str(rng.choice(["avx2", "avx512_bf16", "amx", "neon_dot"])), *types


def check_products(tracer, needed):
    """Padding the depth to whole steps adds some."""
    (stage,) = tracer.job.plan.stages
    depth = stage.term.depth
    assert tracer.products * depth == needed * (depth + -depth % stage.method.step)


def test_matmul(monkeypatch, drawn):
    rng, level, left, right = drawn
    batch, m = rng.integers(1, 3), rng.choice([1, 3, 7, 20, 45])
    n, k = rng.choice([1, 5, 16, 50, 100]), rng.choice([1, 7, 64, 128, 150])
    a = tensor(rng, (batch, m, k), ["abc", "abc", "acb", "abC16c"], left)
    b = tensor(rng, (batch, k, n), ["abc", "acb"], right)
    if rng.random() < 0.5:
        b = tb.pack_weights(b, src_dtype=left, backend="reference")
    out = tensor(rng, (batch, m, n), ["abc", "abc", "acb", "abC16c"], "f32")
    bias = np.ones(n, "f4")
    tracer, _ = traced(monkeypatch, level, tb.matmul, a, b, bias=bias, out=out)
    check_products(tracer, batch * m * n * k)


def test_conv(monkeypatch, drawn):
    rng, level, left, right = drawn
    groups, channels, outputs = rng.choice(
        [(1, 3, 20), (1, 64, 8), (2, 8, 16), (20, 1, 1)]
    )
    taps, stride, dilation = rng.integers(1, 4, (3, 2)).tolist()
    padding = rng.integers(0, 4, (2, 2)).tolist()
    tags = ["nhwc", "nhwc", "nchw", "nChw16c"]
    x = tensor(rng, (2, groups * channels, *rng.integers(7, 10, 2)), tags, left)
    w = tensor(rng, (groups * outputs, channels, *taps), ["oihw", "hwio"], right)
    how = {"stride": stride, "padding": padding, "dilation": dilation}
    tracer, _ = traced(monkeypatch, level, tb.conv, x, w, groups=int(groups), **how)
    inside = convolved(np.ones(x.shape), np.ones(w.shape), *how.values(), groups)
    check_products(tracer, inside.sum())
