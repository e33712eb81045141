"""Put a Quant on a tensor, checking that its counts and its zero points fit."""

from typing import Any

import ml_dtypes
import numpy as np

from tilebook.api import arrays
from tilebook.api.scales import Scales, Table
from tilebook.api.tensor import Tensor, assemble
from tilebook.core import dtypes
from tilebook.core.granularity import grid_of
from tilebook.core.layout import Shape
from tilebook.core.quant import Quant, checked_quant
from tilebook.core.quant_checks import check_zero_points

_REMEMBERED = 8
# Kernels read tables faster at a byte an entry.
_BYTES: dict[Any, Any] = {ml_dtypes.int4: np.int8, ml_dtypes.uint4: np.uint8}


def with_quant(tensor: Tensor, quant: Any) -> Tensor:
    """The same stored numbers, read through `quant`; itself if that is None."""
    if quant is None:
        return tensor
    return tensor._with(fitted(quant, tensor.shape, tensor.dtype, tensor.device))


def fitted(quant: Any, shape: Shape, dtype: dtypes.DType, device: str) -> Scales:
    known, key = checked_quant(quant)._attached, (shape, dtype, device)
    if (scales := known.get(key)) is None:
        if len(known) >= _REMEMBERED:
            known.clear()
        scales = known[key] = _fit(quant, shape, dtype, device)
    return scales


def _fit(quant: Quant, shape: Shape, dtype: dtypes.DType, device: str) -> Scales:
    name = dtypes.name(dtype)
    if dtype not in dtypes.NAMES or name in ("bool", "e8m0"):
        raise TypeError(
            f"a tensor of {name} cannot carry a quant. Pass an integer or float dtype."
        )
    blocks = [quant._block(which, shape) for which in (0, 1)]
    points = quant._values[1]
    carried = isinstance(points, Tensor)  # perhaps on a device, which must not wait
    if not (quant._any_zero_point or (carried and points.dtype == dtype)):
        check_zero_points(quant.zero_point, dtype)
    wanted = {"scale": (quant._values[0], blocks[0])}
    if carried or points.any():
        wanted["zero_point"] = points, blocks[1]
    if quant._offset is not None:
        wanted["offset"] = quant._offset, blocks[0]
    tables = []
    for role, (held, block) in wanted.items():
        grid = grid_of(shape, block)
        if not (isinstance(held, Tensor) and held.shape == grid):
            array = getattr(quant, role).reshape(grid)
            array = array.astype(_BYTES.get(array.dtype.type, array.dtype), copy=False)
            held = assemble(*(arrays.share(array) or arrays.copy(array)))
        tables.append(Table(held.to(device), block))
    maybe_zero = not (quant._nonzero or quant.scale.astype("f4", copy=False).all())
    return Scales(tuple(tables), quant.convention, quant.saturate, maybe_zero, quant)
