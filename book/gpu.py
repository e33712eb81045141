"""Build, launch, trace, draw and plot the kernels of the chapter on GPUs."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from timeit import repeat

import numpy as np
import pyopencl as cl

import tilebook as tb
from tilebook.backends.opencl.device import queue
from tilebook.svg import Cell, Row, draw_rows
from tilebook.testing import bench
from tilebook.viz import BLUE, GREY, panels

WARP = 32
_SHAPE = "TILEBOOK_OPENCL_SHAPE"
_SUBSCRIPT = re.compile(r"\b(src|dst|patch)\[([^]]*[a-z][^]]*)\]")
_NOTE = """
int note(global int *seen, int site, int offset) {
    if (get_global_id(0) < 32 && get_global_id(1) == 0) {
        global int *mine = seen + site * 32 + get_global_id(0);
        if (*mine < 0) *mine = offset;
    }
    return offset;
}
"""


def device() -> cl.Device:
    """The one that the library uses."""
    return queue().device


def about() -> str:
    name, driver = device().name.strip(), device().platform.name.strip()
    return f"{name}, with {device().max_compute_units} compute units\ndriver: {driver}"


def is_cpu() -> bool:
    return (
        device().type & (cl.device_type.CPU | cl.device_type.GPU) == cl.device_type.CPU
    )


def shapes() -> list[str]:
    """The library's shape of kernel for a GPU, and its shape for this device."""
    return ["gpu", "cpu"] if is_cpu() else ["gpu"]


@contextmanager
def shaped(shape: str) -> Iterator[None]:
    """Plans that are made inside get this shape of kernel, whatever the device."""
    before, os.environ[_SHAPE] = os.environ.get(_SHAPE, ""), shape
    try:
        yield
    finally:
        os.environ[_SHAPE] = before  # empty counts as unset


def timed(run, **work):
    """As `bench`, but it waits for the device to finish what `run` has queued."""
    return bench(lambda: (run(), queue().finish()), rounds=3, **work)


def build(*sources: str) -> dict[str, cl.Kernel]:
    program = cl.Program(queue().context, "\n".join(sources))
    program.build(
        ["-w"], cache_dir=False
    )  # that cache drops the source: check needs it
    return {kernel.function_name: kernel for kernel in program.all_kernels()}


def with_twins(*kernels: str) -> list[str]:
    """Each kernel, and a twin that notes each subscript's first use by a warp."""
    return [_NOTE, *kernels, *map(_twin, kernels)]


def _twin(kernel: str) -> str:
    sites = iter(range(len(kernel)))
    noted = _SUBSCRIPT.sub(
        lambda x: f"{x[1]}[note(seen, {next(sites)}, {x[2]})]", kernel
    )
    return re.sub(r"void (\w+)\(", r"void traced_\1(global int *seen, ", noted)


class Launch:
    """A kernel with its arrays on the device. The last of those is the result."""

    def __init__(self, kernel, items, group, arrays, numbers):
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        self.buffers = [cl.Buffer(queue().context, flags, hostbuf=x) for x in arrays]
        self.items = [
            -(-n // size) * size for n, size in zip(items, group, strict=True)
        ]
        self.kernel, self.group, self.like = kernel, group, arrays[-1]
        self.numbers = [np.int32(n) for n in numbers]

    def run(self) -> None:
        self._enqueue(self.kernel)

    def result(self) -> np.ndarray:
        self.run()
        result = np.empty_like(self.like)
        cl.enqueue_copy(queue(), result, self.buffers[-1])
        return result

    def __array__(self, dtype=None, copy=None) -> np.ndarray:
        return self.result()

    def trace(self, kernels: Mapping[str, cl.Kernel]) -> np.ndarray:
        """A row of offsets for each subscript, in the order of the source."""
        seen = np.full((8, WARP), -1, np.int32)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        notes = cl.Buffer(queue().context, flags, hostbuf=seen)
        self._enqueue(kernels[f"traced_{self.kernel.function_name}"], notes)
        cl.enqueue_copy(queue(), seen, notes)
        return seen[seen[:, 0] >= 0]

    def _enqueue(self, kernel, *first) -> None:
        kernel(queue(), self.items, self.group, *first, *self.buffers, *self.numbers)


class Library:
    """One of the library's primitives, planned in one shape, with Launch's methods."""

    def __init__(self, shape, primitive, *arrays, **options):
        with shaped(shape):
            tensors = (tb.asarray(x).to("opencl") for x in arrays)
            self.plan = tb.plan(primitive, *tensors, **options)
        self.run = self.plan.run

    def result(self) -> np.ndarray:
        return np.asarray(self.run())


def sectors(**accesses: np.ndarray):
    """A picture of the f32 offsets that a warp uses in global memory."""
    rows = []
    for name, offsets in accesses.items():
        found, colours = np.unique(offsets * 4 // 32, return_inverse=True)
        cells = [Cell(str(at), int(c)) for at, c in zip(offsets, colours, strict=True)]
        rows.append(Row(f"{name}: {len(found)}\xa0sectors", cells))
    title = "The offset that each item of a warp uses, coloured by sector"
    return draw_rows(title, rows)


def turns(words: np.ndarray) -> int:
    return int(np.bincount(np.unique(words) % 32).max())


def banks(**accesses: np.ndarray):
    """A picture of the words that a warp uses in local memory."""
    rows = []
    for name, words in accesses.items():
        label = f"{name}: {turns(words)}\xa0turn{'s' * (turns(words) > 1)}"
        cells = [Cell(str(w % 32), int(w % 32), hint=f"word {w}") for w in words]
        rows.append(Row(label, cells))
    return draw_rows("The bank that each item of a warp uses", rows)


def copy_speed(x: np.ndarray) -> float:
    """In GB/s, of the device's own copy from one buffer to another."""
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    src, dst = (cl.Buffer(queue().context, flags, hostbuf=x) for _ in range(2))
    timing = timed(lambda: cl.enqueue_copy(queue(), dst, src), bytes=2 * x.nbytes)
    return timing.gb_per_s


def multiply_adds() -> str:
    """A kernel of nothing else: 12 independent chains of the device's own vectors."""
    lanes = device().native_vector_width_float
    vector, chains = f"float{lanes}" if lanes > 1 else "float", range(12)
    starts = ", ".join(f"v{i} = h + {i}" for i in chains)
    step = " ".join(f"v{i} = v{i} * h + h;" for i in chains)
    total = " + ".join(f"v{i}" for i in chains)
    return f"""
kernel void multiply_adds(global {vector} *out, int steps) {{
    {vector} h = out[get_global_id(0)], {starts};
    for (int s = 0; s < steps; s++) {{ {step} }}
    out[get_global_id(0)] = {total};
}}"""


def peak_speed(kernels: Mapping[str, cl.Kernel], group: int) -> float:
    """In GFLOP/s, of `multiply_adds` on every compute unit."""
    steps = 2000
    if is_cpu():  # it would interleave the items' loops, by way of memory
        group, steps = 1, 50_000
    items = 16 * group * device().max_compute_units
    out = np.zeros(items * device().native_vector_width_float, "f4")
    launch = Launch(kernels["multiply_adds"], [items], [group], [out], [steps])
    # A limit is the best of many calls: a typical one may share the device with others.
    best = min(repeat(lambda: (launch.run(), queue().finish()), number=1, repeat=50))
    return 2 * 12 * steps * out.size / best / 1e9


def plot(title: str, speeds: Mapping[str, float], unit: str, limit: str, at: float):
    figure, (axes,) = panels(1, height=1.4 + 0.35 * len(speeds))
    bars = axes.barh(list(speeds), list(speeds.values()), color=BLUE, height=0.6)
    axes.bar_label(bars, fmt="{:,.1f}", padding=3)
    axes.axvline(at, linestyle="--", color=GREY, label=limit)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set(xlabel=unit, ylabel="step")
    axes.set_title(f"{title}, on {device().name.strip()[:48]}", loc="left", size=10)
    figure.legend(loc="outside lower right", frameon=False)
    return figure
