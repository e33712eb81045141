"""Quantization written out again, so that a slip in the reference cannot hide."""

import ml_dtypes
import numpy as np
from hypothesis import given, settings

from tests.support import INTEGERS, THOROUGH, TYPES

F32 = np.float32
NO_OFFSET = F32(-0.0)  # adding it changes nothing, not even the sign of a zero
quick = settings() if THOROUGH else settings(max_examples=20)


def on(backend, test, *, fast=2, **strategies):
    """Run a property. On a fast back end each new layout compiles a kernel."""
    few = {} if THOROUGH else {"max_examples": 20 if backend == "reference" else fast}
    settings(**few)(given(**strategies)(test))()


def spread(table, shape, block):
    """Each element's entry, in f32."""
    indices = np.indices(shape)
    where = tuple(i // n if n else 0 * i for i, n in zip(indices, block, strict=True))
    return np.asarray(np.asarray(table).astype(F32)[where])


def tables(case, shape):
    """Each element's scale, zero point and offset."""
    scale = spread(case.scale, shape, case.block)
    zero_point = spread(case.zero_point, shape, case.zero_point_block)
    if case.offset is None:
        return scale, zero_point, np.full(shape, NO_OFFSET)
    return scale, zero_point, spread(case.offset, shape, case.block)


def public_tables(t):
    """The same for a tensor, from what its Quant tells."""
    q, found = t.quant, []
    offset = np.full(q.scale.shape, NO_OFFSET) if q.offset is None else q.offset
    for table, g in (
        (q.scale, q.granularity(t.shape)),
        (q.zero_point, q.zero_point_granularity(t.shape)),
        (offset, q.granularity(t.shape)),
    ):
        found.append(spread(table.reshape(g.grid), t.shape, g.block))
    return found


def values_of(stored, scale, zero_point, offset=NO_OFFSET):
    with np.errstate(all="ignore"):
        return np.asarray(
            (np.asarray(stored).astype(F32) - zero_point) * scale + offset
        )


def stored_for(x, name, scale, zero_point, convention, saturate):
    dtype = TYPES[name]
    with np.errstate(all="ignore"):
        x = np.asarray(x).astype(F32)
        steps = x / scale if convention == "onnx" else x * (F32(1) / scale)
        if name in INTEGERS:
            info = ml_dtypes.iinfo(dtype)
            whole = np.rint(steps) if convention == "onnx" else steps
            whole = np.rint(whole + zero_point).astype(np.float64)
            steps = np.clip(np.nan_to_num(whole), info.min, info.max)
        elif saturate:
            largest = F32(ml_dtypes.finfo(dtype).max)
            steps = np.clip(steps, -largest, largest)
        return np.asarray(steps).astype(dtype)


def stored_by(case, x, name):
    scale, zero_point, offset = tables(case, np.shape(x))
    if case.offset is not None:
        with np.errstate(all="ignore"):
            x = np.asarray(x).astype(F32) - offset
    return stored_for(x, name, scale, zero_point, case.convention, case.saturate)


def found_for(x, name, block, symmetric, scale_name):
    """The scales and zero points, a block at a time, for values of ordinary size."""
    x = np.asarray(x).astype(F32)
    grid = [-(-n // b) if b else 1 for n, b in zip(x.shape, block, strict=True)]
    info = (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(TYPES[name])
    bottom, top = F32(info.min), F32(info.max)
    scales, points = np.zeros(grid, TYPES[scale_name]), np.zeros(grid, F32)
    for at in np.ndindex(*grid):
        pairs = zip(at, block, strict=True)
        part = x[tuple(slice(i * b, i * b + b) if b else slice(None) for i, b in pairs)]
        low, high = part.min(initial=0), part.max(initial=0)
        if low == high:
            scale = 1
        elif symmetric and scale_name == "e8m0":
            scale = 2.0 ** (np.frexp(max(high, -low))[1] - np.frexp(top)[1])
        else:
            scale = (
                max(high, -low) / top if symmetric else (high - low) / (top - bottom)
            )
            if scale_name == "e8m0":
                scale = 2 ** np.ceil(np.log2(np.float64(scale)))
        scales[at] = F32(scale)
        if not symmetric:
            points[at] = np.clip(np.rint(bottom - low / F32(scales[at])), bottom, top)
    return scales, points
