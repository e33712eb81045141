"""Kernels that do nothing but press on one limit of the machine."""

from typing import Any

import numpy as np
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from tilebook import simd
from tilebook.backends.numba.disk import keep_on_disk

REGISTERS = 12  # enough to hide a multiply-add's latency, and too few to spill
# The f32 lanes of NEON, AVX2 and AVX-512. Not just simd.LANES: NUMBA_CPU_FEATURES may
# lower that, and some cores run narrower vectors faster.
WIDTHS = (4, 8, 16)


@intrinsic
def _memmove(typer: Any, src: Any, dst: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        source, target = (context.make_array(src)(context, builder, a) for a in args)
        size = source.itemsize
        cgutils.raw_memmove(builder, target.data, source.data, source.nitems, size)

    return types.none(src, dst), emit


@keep_on_disk
@njit
def copy_by_library(src: Any, dst: Any, repeats: int) -> None:
    for _ in range(repeats):
        _memmove(src, dst)


@keep_on_disk
@njit
def copy_by_loop(src: Any, dst: Any, repeats: int) -> None:
    for _ in range(repeats):
        for i in range(src.size):
            dst[i] = src[i]


def _chains(lanes: int) -> Any:
    @simd.kernel
    def chains(steps: int, factor: float) -> Any:
        factors = simd.full(lanes, factor)
        # Each lane starts from a value of its own, so that no two can be merged.
        values = simd.tile(REGISTERS, lanes)
        for m in range(REGISTERS):
            values[m] = (simd.arange(lanes) + m * lanes).astype(np.float32)
        for _ in range(steps):
            for m in range(REGISTERS):
                values[m] = simd.fma(values[m], factors, factors)
        total = simd.full(lanes, 0.0)
        for m in range(REGISTERS):
            total += values[m]
        return total.sum()

    return chains


_FOUR, _EIGHT, _SIXTEEN = map(_chains, WIDTHS)


@keep_on_disk
@njit
def multiply_add(width: int, steps: int, factor: float) -> Any:
    """Repeat `v = v * factor + factor` on vectors of one of `WIDTHS`; sum them."""
    if width == 4:
        return _FOUR(steps, factor)
    if width == 8:
        return _EIGHT(steps, factor)
    return _SIXTEEN(steps, factor)
