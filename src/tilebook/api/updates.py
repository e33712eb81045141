"""What surrounds a kernel that writes the scales of its `out`."""

import weakref
from collections.abc import Sequence

import numpy as np

from tilebook.api.family import family_of, refresh
from tilebook.api.slicing import read_key
from tilebook.api.tensor import Tensor, provided
from tilebook.backends import Bound
from tilebook.core import quant_checks, views
from tilebook.problems.quantize import NoScaleError

_SCANNED = 1 << 16  # elements at a time, in the search for one that is not finite


def check_own_scales(out: Tensor) -> None:
    """Refuse a view that shares a scale with elements outside it, since a new scale
    would change their values too."""
    view = out
    while (kin := view._kin) and kin.parent is not None:
        parent, key = kin.parent, kin.key
        # An index that a Slicer reads never cuts, unless all indices share a scale.
        simple = read_key(parent._kind, key)
        if simple and all(x.block[simple[0].axis] for x in parent._scales.tables):
            view = parent
            continue
        items = [x for x in views.one_item_per_axis(key, parent.shape) if x is not None]
        for axis, (item, size) in enumerate(zip(items, parent.shape, strict=True)):
            for table in parent._scales.tables:
                group = table.block[axis]
                if group != 1 and _cuts(views.indices(item, axis, size), group, size):
                    raise ValueError(
                        f"out cuts a group: it takes {item} of axis {axis} of shape "
                        f"{parent.shape}, where {min(group or size, size)} neighbours "
                        "share a scale. Take whole groups, in order, or use smaller "
                        "blocks."
                    )
        if kin.copies:
            raise ValueError(
                f"out is a view of {parent!r} that has only a copy of its scales. Pass "
                "that whole tensor, or a slice of one with a plain layout."
            )
        view = parent


def _cuts(taken: range, group: int | None, size: int) -> bool:
    """Whether these indices of an axis are anything but whole groups, in order."""
    if not taken:
        return group is None and size > 0
    group = min(group or size, size)
    first, stop = taken[0], taken[-1] + 1
    in_order = stop - first == len(taken)
    return not in_order or first % group > 0 or (stop % group > 0 and stop < size)


def updating(run: Bound, x: Tensor, out: Tensor) -> Bound:
    """Wrap `run`, so that a failure names the bad value of `x`, and a success reaches
    the views that hold copies of the scales. The wrapper keeps no tensor alive."""
    assert out._scales
    source, scale_type = weakref.ref(x), out._scales.tables[0].values.dtype
    family = family_of(out) if out._scales.live else None

    def update(parameters: Sequence[float]) -> None:
        try:
            run(parameters)
        except NoScaleError:
            overflow = quant_checks.scale_overflow(scale_type)
            raise _not_finite(source()) or overflow from None
        if family and family.copiers:
            refresh(family)

    return update


def _not_finite(x: Tensor | None) -> ValueError | None:
    assert x
    values = np.asarray(provided.reorder(x, dtype="f32") if x._scales else x)
    with np.errstate(all="ignore"):
        for start in range(0, values.size, _SCANNED):
            bad = ~np.isfinite(values.flat[start : start + _SCANNED].astype(np.float32))
            if bad.any():
                at = tuple(map(int, np.unravel_index(start + bad.argmax(), x.shape)))
                return ValueError(
                    f"x at {at} is {values[at]}, and no scale fits that. Replace it, "
                    "as np.nan_to_num does, or give the scales as quant."
                )
    return None
