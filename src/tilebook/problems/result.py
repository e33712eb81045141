"""The result's spec, from the `layout`, `dtype` and `out` that primitives share."""

from collections.abc import Callable
from typing import Any

from tilebook.core import dtypes
from tilebook.core.dtypes import DType
from tilebook.core.layout import Layout, Shape
from tilebook.core.spec import Spec, check_destination, check_room


def result_spec(
    shape: Shape,
    layout: Any,
    dtype: Any,
    out: Spec | None,
    *,
    default_layout: Callable[[], Layout],
    default_dtype: Callable[[], DType],
) -> Spec:
    """`out` decides if it is given, then the arguments, then the defaults."""
    layout = _asked_layout(layout, shape)
    dtype = None if dtype is None else dtypes.resolve(dtype)
    if out is None:
        if layout:
            check_destination(layout, "layout")
        layout = layout or default_layout()  # which is dense
        result = Spec(layout, default_dtype() if dtype is None else dtype)
        check_room(result, "the result")
        return result
    if out.layout.shape != shape:
        raise ValueError(
            f"out has shape {out.layout.shape}, but the result has shape {shape}. "
            "Pass an out of that shape, or none."
        )
    if layout and not layout.same_memory(out.layout):
        raise ValueError(
            f"layout={layout!r} contradicts out, which is {out.layout!r}. "
            "Leave layout out: out decides it."
        )
    if dtype is not None and dtype != out.dtype:
        raise ValueError(
            f"dtype={dtypes.name(dtype)} contradicts out, which holds "
            f"{dtypes.name(out.dtype)}. Leave dtype out: out decides it."
        )
    check_destination(out.layout, "out")
    return out


def _asked_layout(layout: Any, shape: Shape) -> Layout | None:
    if isinstance(layout, str):
        # Data movement is fastest into the layout that the data already has.
        return None if layout == "any" else Layout(shape, layout)
    if layout is not None and not isinstance(layout, Layout):
        raise TypeError(
            f"layout must be a Layout or a tag such as 'nchw', not {layout!r}."
        )
    if layout and layout.shape != shape:
        raise ValueError(
            f"layout has shape {layout.shape}, but the result has shape {shape}. "
            "Pass a Layout of that shape, or just its tag."
        )
    return layout
