"""The layouts of views: the same memory, indexed another way."""

from dataclasses import dataclass
from math import prod
from typing import Any

from tilebook.core.arguments import OutOfRangeError, axis_of, integer, integers
from tilebook.core.layout import Layout, Shape, block_size, checked_shape, strided
from tilebook.core.tags import LETTERS


def transpose(layout: Layout, axes: Any) -> Layout:
    axes = integers(axes, "axes")
    old = [axis_of(layout.shape, axis, "axes") for axis in axes]
    if sorted(old) != list(range(len(layout.shape))):
        raise ValueError(
            f"axes {axes} must name each axis of shape {layout.shape} exactly once."
        )
    return strided(
        tuple(layout.shape[axis] for axis in old),
        tuple(layout.strides[axis] for axis in old),
        tuple((old.index(axis), size) for axis, size in layout.inner_blocks),
        tuple(old.index(axis) for axis in layout._order),
    )


def subscript(layout: Layout, key: Any) -> tuple[Layout, int]:
    """The layout of `tensor[key]`, and the offset of its lowest element."""
    shape: list[int] = []
    strides: list[int] = []
    new_axis, origin, axis = {}, layout._origin, 0
    for item in one_item_per_axis(key, layout.shape):
        if item is None:
            shape.append(1)
            strides.append(0)
            continue
        taken = indices(item, axis, layout.shape[axis])
        block = block_size(layout.inner_blocks, axis)
        if block > 1 and not _whole_blocks(item, taken, block, layout.shape[axis]):
            raise _needs_reorder(
                layout,
                f"index {item} does not take whole blocks of {block} on axis {axis}",
            )
        origin += taken.start // block * layout.strides[axis]
        if isinstance(item, slice):
            new_axis[axis] = len(shape)
            shape.append(len(taken))
            strides.append(layout.strides[axis] * (taken.step if len(taken) > 1 else 1))
        axis += 1
    blocks = tuple((new_axis[a], n) for a, n in layout.inner_blocks if a in new_axis)
    view = strided(checked_shape(shape), tuple(strides), blocks)
    return view, origin - view._origin if view.span else 0


def one_item_per_axis(key: Any, shape: Shape) -> list[Any]:
    items = list(key) if isinstance(key, tuple) else [key]
    named = sum(item is not None and item is not ... for item in items)
    dots = [at for at, item in enumerate(items) if item is ...]
    if named > len(shape) or len(dots) > 1:
        raise OutOfRangeError(
            f"index {key!r} does not fit shape {shape}. "
            "Pass at most one entry for each axis, and at most one '...'."
        )
    at = dots[0] if dots else len(items)
    items[at : at + 1] = [slice(None)] * (len(shape) - named)
    return items


def indices(item: Any, axis: int, size: int) -> range:
    if isinstance(item, slice):
        try:
            return range(size)[item]
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"index {item} is no slice of axis {axis}. Use integers or None, "
                "and a step other than 0."
            ) from None
    try:
        index = integer(item, "index")
    except TypeError:
        raise TypeError(
            f"index {item!r} gives no view. Use integers, slices, None and '...', "
            "or index np.asarray(tensor)."
        ) from None
    if not -size <= index < size:
        raise OutOfRangeError(
            f"index {index} is out of range for axis {axis}, of size {size}."
        )
    return range(index % size, index % size + 1)


def _whole_blocks(item: Any, taken: range, block: int, size: int) -> bool:
    # A view that ended inside a block would call its neighbours padding.
    if not isinstance(item, slice):
        return False
    ends = taken.start % block == 0 and (taken.stop % block == 0 or taken.stop == size)
    return not taken or (taken.step == 1 and ends)


@dataclass
class _Stretch:
    """Neighbouring axes that one stride walks, or one blocked axis."""

    size: int
    stride: int
    blocked_axis: int | None


def reshape(layout: Layout, shape: Any) -> Layout:
    shape = _without_wildcard(integers(shape, "shape"), layout.shape)
    if shape == layout.shape:
        return layout
    if not layout.span:
        return Layout(shape)
    stretches, strides, new_axis, next_stride = _stretches(layout), [], {}, 1
    refusal = f"shape {shape} splits or joins axes that memory holds apart"
    for axis, size in reversed(list(enumerate(shape))):
        last = stretches[-1] if stretches else None
        if last is None or size == 1 != last.size:
            strides.append(next_stride)
            continue
        if last.size % size or (last.blocked_axis is not None and last.size != size):
            raise _needs_reorder(layout, refusal)
        new_axis[last.blocked_axis] = axis
        strides.append(last.stride)
        last.size //= size
        next_stride = last.stride = last.stride * size
        if last.size == 1:
            stretches.pop()
    if stretches:
        raise _needs_reorder(layout, refusal)
    blocks = tuple((new_axis[a], n) for a, n in layout.inner_blocks if n > 1)
    return strided(shape, tuple(reversed(strides)), blocks)


def _stretches(layout: Layout) -> list[_Stretch]:
    stretches: list[_Stretch] = []
    for axis, (size, stride) in enumerate(
        zip(layout.shape, layout.strides, strict=True)
    ):
        last = stretches[-1] if stretches else None
        if block_size(layout.inner_blocks, axis) > 1:
            stretches.append(_Stretch(size, stride, axis))
        elif size == 1:
            continue
        elif last and last.blocked_axis is None and last.stride == size * stride:
            last.size, last.stride = last.size * size, stride
        else:
            stretches.append(_Stretch(size, stride, None))
    return stretches


def _without_wildcard(shape: Shape, old: Shape) -> Shape:
    known = prod(size for size in shape if size != -1)
    filled = shape
    if shape.count(-1) == 1 and known > 0:
        filled = tuple(prod(old) // known if size == -1 else size for size in shape)
    if prod(checked_shape(filled)) != prod(old):
        raise ValueError(
            f"shape {shape} cannot hold the {prod(old)} elements of shape {old}. "
            "A reshape keeps their number."
        )
    return filled


def _needs_reorder(layout: Layout, reason: str) -> ValueError:
    return ValueError(
        f"no view of {layout!r} exists: {reason}. Copy it first, with "
        f"tb.reorder(tensor, {LETTERS[: len(layout.shape)]!r})."
    )
