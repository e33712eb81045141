"""The explorer of types, groups and scales."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from tilebook.api.quantize import quantize
from tilebook.core import dtypes
from tilebook.core.arguments import flag, integer
from tilebook.core.quant_checks import SCALE_TYPES, checked_search
from tilebook.viz._weights import Floats, relative_error
from tilebook.viz.explorers._page import Explorer

_TYPES = "s8", "u8", "s4", "u4", "f8_e4m3", "f8_e5m2", "f4_e2m1"
_COLUMNS = 64
# Each row's description, mean and standard deviation.
_ROWS = ("ordinary", 0, 1), ("small", 0, 0.2), ("mostly positive", 1, 0.5)
_OUTLIER_AT, _OUTLIER = (0, 21), 20.0


def quantization_explorer(
    dtype: DTypeLike = "s4",
    group: int | None = 32,
    *,
    symmetric: bool | None = None,
    scale_dtype: DTypeLike = "f32",
    outlier: bool = False,
) -> Explorer:
    """Choose a type and a group, and see the scales, the error and the bits a weight.

    The weights are three random rows of 64. Error and bits are measured as in
    :func:`error_plot`.

    Args:
        dtype: The type to start from, as for :func:`~tilebook.quantize`.
        group: How many neighbours in a row share a scale, from 1 to 64. With None, one
            scale serves the whole tensor.
        symmetric: As for :func:`~tilebook.quantize`.
        scale_dtype: Likewise.
        outlier: Whether one weight is far larger than the rest.
    """
    stored, symmetric, scale_type = checked_search(dtype, symmetric, scale_dtype)
    group = None if group is None else integer(group, "group")
    if group is not None and not 1 <= group <= _COLUMNS:
        raise ValueError(
            f"group={group} does not fit a row of {_COLUMNS} weights. Pass 1 to "
            f"{_COLUMNS}, or None for one scale in all."
        )
    outlier = flag(outlier, "outlier")
    settings = {
        "choice": {
            "type": dtypes.name(stored),
            "group": group,
            "symmetric": symmetric,
            "scaleType": dtypes.name(scale_type),
            "outlier": outlier,
        },
        "types": {name: _format(name) | {"grid": _grid(name)} for name in _TYPES},
        "scaleTypes": {name: _format(name) for name in SCALE_TYPES},
        "rowNames": [name for name, _, _ in _ROWS],
        "plain": _weights(outlier=False).tolist(),
        "withOutlier": _weights(outlier=True).tolist(),
    }
    w, block = _weights(outlier), (1, group) if group else None
    how: dict[str, Any] = {"symmetric": symmetric, "scale_dtype": scale_type}
    t = quantize(w, stored, block=block, backend="reference", **how)
    summary = (
        f"{w.shape} weights as {dtypes.name(stored)} with {t.quant!r}: "
        f"relative RMS error {relative_error(w, t, 'reference'):.2%}"
    )
    scripts = "quantization.js", "weights_view.js", "quantization_view.js"
    return Explorer("quantization", scripts, settings, summary)


def _weights(outlier: bool) -> Floats:
    random = np.random.default_rng(0)
    rows = [random.normal(mean, deviation, _COLUMNS) for _, mean, deviation in _ROWS]
    weights = np.array(rows, np.float32)
    if outlier:
        weights[_OUTLIER_AT] = _OUTLIER
    return weights


def _format(name: str) -> dict[str, Any]:
    dtype = dtypes.BY_NAME[name]
    common = {"name": name, "bits": dtypes.bits(dtype), "top": dtypes.largest(name)}
    if limits := dtypes.integer_range(name):
        return common | {"integer": True, "bottom": limits[0]}
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    return common | {
        "bottom": -dtypes.largest(name),
        "epsilon": float(info.eps),
        "smallestNormal": float(info.smallest_normal),
    }


def _grid(name: str) -> list[float]:
    """Every finite value of a type of at most a byte."""
    dtype = dtypes.BY_NAME[name]
    codes = np.arange(2 ** dtypes.bits(dtype), dtype=np.uint8)
    with np.errstate(invalid="ignore"):
        values = codes.view(dtype).astype(np.float32)
    return [float(value) for value in np.unique(values[np.isfinite(values)])]
