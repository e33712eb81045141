"""The rivals of the OpenCL suites. Data stays on the device; each call is awaited."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

import tilebook as tb
from perf import clblast, matmuls, measure, quantizing
from perf.contest import Call, Contest, check, ours, size_of
from perf.numpy_peer import Array, Ways
from perf.workloads import OnDevice, Product, Scaled
from tilebook.backends.opencl.device import kernel_shape, queue


def conditions() -> dict[str, str]:
    device = queue().device
    is_gpu = device.type & cl.device_type.GPU
    return {
        "device": device.name.strip(),
        "device type": "GPU" if is_gpu else "no GPU",
        "driver": f"{device.platform.name.strip()} {device.driver_version.strip()}",
        "kernel shape": kernel_shape(),
    }


def compute_units() -> int:
    """On a CPU, the driver's threads."""
    return queue().device.max_compute_units


def resident(call: Call, expected: Array) -> Ways:
    """A call on host tensors, moved to the device and checked."""

    def moved(x: Any) -> Any:
        if isinstance(x, list):
            return list(map(moved, x))
        return x.to("opencl") if isinstance(x, tb.Tensor) else x

    call.keywords["out"].data[:] = 0x5B  # so that the right result is not uploaded
    args = moved(list(call.args))
    options = {name: moved(x) for name, x in call.keywords.items()}
    if call.func is tb.conv:  # the weights are packed for the host
        args[1] = tb.pack_weights(args[1], "conv", groups=options["groups"])
    ways = ours(call.func, *args, **options)
    _check("OpenCL", ways, lambda: options["out"].to("cpu").data, expected)
    return _waited(ways)


def move(workload: OnDevice, threads: int, with_onednn: bool) -> Contest:
    """The Numba back end gives the bytes to expect."""
    case = workload.case
    if isinstance(case, Scaled):
        src, dst = quantizing.operands(case)
        srcs = [src]
    else:
        srcs, dst = measure.operands(case)

    def call(srcs: list[tb.Tensor], dst: tb.Tensor) -> Ways:
        if isinstance(case, Scaled):
            return ours(tb.reorder, srcs[0], out=dst)  # `dst` carries the scales
        impl, run, _ = measure.tilebook_call(case, srcs, dst)
        return {impl: run}

    result = dst.data.view(np.uint8)
    result[:] = 0x5B
    target = dst.to("opencl")
    ways = call([x.to("opencl") for x in srcs], target)
    for run in call(srcs, dst).values():
        run()
    _check("tilebook", ways, lambda: target.to("cpu").data.view(np.uint8), result)

    total = size_of(*srcs, dst)
    # Written, since untouched pages of a CPU device all map to one.
    source, sink = (_buffer(np.ones(total // 2, np.uint8)) for _ in range(2))
    copy: Ways = {"buffer copy": partial(cl.enqueue_copy, queue(), sink, source)}
    return Contest({"tilebook": _waited(ways), "copy": _waited(copy)}, total)


def gemm(case: Product, threads: int, with_onednn: bool) -> Contest:
    a, w = matmuls.matrices(case)
    expected = matmuls.truth(a, w)
    stale = np.full_like(expected, 0.5)
    src, weights, dst = (tb.asarray(x).to("opencl") for x in (a, w, stale))
    ways = ours(tb.matmul, src, weights, out=dst)
    _check("tilebook", ways, lambda: np.asarray(dst.to("cpu")), expected)

    x, y, z = map(_buffer, (a, w.T if case.transposed else w, stale))
    run = clblast.gemm(queue(), x, y, z, case.m, case.n, case.k, case.transposed)

    def read() -> Array:
        cl.enqueue_copy(queue(), stale, z)
        return stale

    _check("CLBlast", {"sgemm": run}, read, expected)
    rivals = {"tilebook": _waited(ways), "CLBlast": _waited({"sgemm": run})}
    total = a.nbytes + w.nbytes + expected.nbytes
    return Contest(rivals, total, 2 * case.m * case.n * case.k)


CONTESTS: dict[str, Callable[..., Contest]] = {"opencl": move, "opencl_gemm": gemm}


def _buffer(host: Array) -> Any:
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    return cl.Buffer(queue().context, flags, hostbuf=host)


def _waited(ways: Ways) -> Ways:
    commands = queue()

    def run(way: Callable[[], object]) -> None:
        way()
        commands.finish()

    return {name: partial(run, way) for name, way in ways.items()}


def _check(rival: str, ways: Ways, read: Callable[[], Array], expected: Array) -> None:
    result = np.empty_like(expected)

    def fetched(way: Callable[[], object]) -> None:
        way()
        result[...] = read()

    runs: Ways = {name: partial(fetched, way) for name, way in ways.items()}
    check({rival: runs}, result, expected)
