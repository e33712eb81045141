"""Find a device that works, and say what it can do."""

import atexit
import ctypes
import os
import shutil

import pyopencl as cl

from tilebook.core import building
from tilebook.core.extras import UnavailableError

_INSTALL = (
    "Install your GPU's OpenCL driver, or PoCL for the CPU: "
    "`apt install pocl-opencl-icd`, or `pocl-cpu` from conda-forge."
)
_POCL = "Portable Computing Language"
SHAPES = ("cpu", "gpu")
_queue: cl.CommandQueue | None = None
_started = _forked = False  # the driver, by this process or by one that it forked from


def queue() -> cl.CommandQueue:
    """The process's one queue."""
    global _queue
    if _queue is None:
        with building.uninterrupted():  # two threads must not get a context each
            _queue = _queue or cl.CommandQueue(cl.Context([choose()]))
    return _queue


def _start_driver() -> None:
    global _started
    if _forked:
        raise UnavailableError(
            "this process was forked from one that had started OpenCL, and a driver "
            "does not survive that. Start processes with "
            "multiprocessing.get_context('spawn'), or fork before OpenCL is first used."
        )
    _started = True


def _disown() -> None:
    """The driver's threads stayed with the parent, and any wait for them is for ever.
    Even releasing the queue may wait, so the child leaks it."""
    global _queue, _forked
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_queue))
    _queue, _forked = None, _started


@atexit.register
def _finish() -> None:
    """A driver must not be unloaded in mid-kernel."""
    if _queue is not None:
        _queue.finish()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)


def kernel_shape() -> str:
    """Which kernels to use: wide vectors for a "cpu", coalesced ones for a "gpu"."""
    forced = os.environ.get("TILEBOOK_OPENCL_SHAPE", "").strip().lower()
    if forced and forced not in SHAPES:
        raise UnavailableError(
            f"TILEBOOK_OPENCL_SHAPE={forced!r} is unknown. "
            "Set it to 'cpu' or 'gpu', or unset it to go by the device's type."
        )
    return forced or ("cpu" if _kind(queue().device) == "CPU" else "gpu")


def choose() -> cl.Device:
    """The device that PYOPENCL_CTX names; else the best one that can compile."""
    _start_driver()
    faults = []
    for device in _candidates():
        if (fault := _why_not(device)) is None:
            return device
        faults.append(f"{device.name.strip()} {fault}")
    if any(p.name == _POCL and not _devices(p) for p in _platforms()):
        faults.append("PoCL offers none, as when it cannot write to POCL_CACHE_DIR")
    found = "; ".join(faults) or "none is installed"
    raise UnavailableError(f"no OpenCL device works: {found}. {_INSTALL}")


def _candidates() -> list[cl.Device]:
    if wanted := os.environ.get("PYOPENCL_CTX"):
        try:
            return list(cl.choose_devices(interactive=False))
        except (cl.Error, RuntimeError) as error:
            raise UnavailableError(
                f"PYOPENCL_CTX={wanted!r} names no OpenCL device ({error}). "
                "Unset it, or give 'platform:device' by number or by name."
            ) from error
    return sorted((d for p in _platforms() for d in _devices(p)), key=_preference)


def _platforms() -> list[cl.Platform]:
    try:
        return list(cl.get_platforms())
    except cl.Error:  # the loader's way of saying that there are none
        return []


def _devices(platform: cl.Platform) -> list[cl.Device]:
    try:
        return list(platform.get_devices())
    except cl.Error:  # a driver without its hardware
        return []


def _preference(device: cl.Device) -> tuple[bool, bool, bool]:
    # The Oclgrind simulator reports itself as every type of device, GPU included.
    return "Oclgrind" in device.name, not _is_gpu(device), not is_cpu(device)


def _why_not(device: cl.Device) -> str | None:
    if not device.endian_little:
        return "is big-endian"
    if not device.single_fp_config & cl.device_fp_config.ROUND_TO_NEAREST:
        return "does not round to nearest"  # the embedded profile allows that
    # PoCL 3.0 has no target for CPUs newer than its LLVM, and without a system linker
    # it ends the process at the first launch, so neither can be left to the probe.
    if "PoCL 3.0" in device.platform.version:
        if device.version.endswith("-generic"):
            return "is newer than this PoCL"
        if not shutil.which("ld"):
            return "needs the linker ld"
    probe = "kernel void probe(global long *x) { *x = 0; }"
    try:
        cl.Program(cl.Context([device]), probe).build(["-w"])
    except cl.Error as error:
        return f"cannot compile ({str(error).splitlines()[0]})"
    return None


def _is_gpu(device: cl.Device) -> bool:
    return bool(device.type & cl.device_type.GPU)


def _kind(device: cl.Device) -> str:
    return "GPU" if _is_gpu(device) else "CPU" if is_cpu(device) else "accelerator"


def is_cpu(device: cl.Device) -> bool:
    return bool(device.type & cl.device_type.CPU)


def has_f64(device: cl.Device) -> bool:
    return "cl_khr_fp64" in device.extensions.split()


def divides_exactly(device: cl.Device) -> bool:
    exact = cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
    return bool(device.single_fp_config & exact)


def describe(device: cl.Device) -> list[str]:
    """What the device is, and each way in which it may differ from the reference."""
    units = device.max_compute_units
    lines = [
        f"{device.name.strip()} ({_kind(device)}, {units} compute units)",
        f"{device.platform.name.strip()}, driver {device.driver_version.strip()}",
    ]
    if not device.single_fp_config & cl.device_fp_config.DENORM:
        lines.append("no f32 subnormals: a conversion or a sum may take them as zero")
    if not divides_exactly(device):
        lines.append("f32 division is not correctly rounded")
    if not has_f64(device):
        lines.append("no f64: it can be moved, but not converted")
    return lines


@building.uninterrupted()
def inventory() -> list[str]:
    """Every device, under the PYOPENCL_CTX that selects it, and any fault it has."""
    _start_driver()
    lines = []
    for p, platform in enumerate(_platforms()):
        devices = _devices(platform)
        if not devices:
            lines.append(f"{p}    {platform.name.strip()}: a driver with no device")
        for d, device in enumerate(devices):
            name, *facts = describe(device)
            if fault := _why_not(device):
                facts.append(f"unusable: it {fault}")
            lines += f"{p}:{d}  {name}", *(f"     {fact}" for fact in facts)
    return lines
