"""What the plots of quantization share: their arguments, and the measure of error."""

from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilebook.api.creation import asarray
from tilebook.api.quantize import dequantize
from tilebook.api.tensor import Tensor
from tilebook.core import dtypes

Floats = NDArray[np.float32]


def checked_weights(weights: Any, backend: str | None) -> Floats:
    """The values, as a row-major f32 array."""
    t = asarray(weights).to("cpu")
    if 0 in t.shape:
        raise ValueError(f"weights has shape {t.shape}. Pass at least one number.")
    if t.quant is not None or t.dtype != np.float32:
        t = dequantize(t, backend=backend)
    values = np.asarray(t, order="C")
    if not (finite := np.isfinite(values)).all():
        at = tuple(map(int, np.unravel_index(finite.argmin(), t.shape)))
        raise ValueError(
            f"weights at {at} is {values[at]}. Replace it, as np.nan_to_num does."
        )
    return values


def type_names(types: Any) -> list[str]:
    """One type, or a list or tuple of them."""
    each = types if isinstance(types, list | tuple) else [types]
    if not each:
        raise ValueError("dtypes is empty. Pass a type, such as 's8', or several.")
    return [dtypes.name(dtypes.resolve(dtype, "dtypes")) for dtype in each]


def relative_error(values: Floats, t: Tensor, backend: str | None) -> float:
    """The root mean square of the error, over that of the values."""
    lost = np.asarray(dequantize(t, backend=backend)) - values
    noise, signal = (
        float(np.einsum("i,i", x, x, dtype=np.float64))
        for x in (np.ravel(lost), values.ravel())
    )
    return sqrt(noise / signal) if signal else 0.0
