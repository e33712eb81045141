"""The commonest views, made in a microsecond or two: `t[:, a:b]` and `t[..., i, :]`.

They keep the tensor's strides, so they need no new Layout. `core/views.py` makes all
other views, and says what is wrong with a bad index.
"""

from functools import lru_cache
from typing import Any

from tilebook.api.kind import Kind, Stem
from tilebook.core.layout import Shape


class Slicer:
    """Takes one range, or one index, along one axis of the tensors of one Kind."""

    def __init__(self, kind: Kind, axis: int) -> None:
        assert kind.stem
        self.axis, self.length = axis, kind.shape[axis]
        self._kind, self._stem = kind, kind.stem
        self._before, self._after = kind.shape[:axis], kind.shape[axis + 1 :]
        self._without_axis = _without(kind.stem, axis)
        self._stride = kind.stem.strides[axis] * kind.stem.dtype.itemsize
        self._nbytes = kind.spec.nbytes

    def cut(self, buffer: Any, start: int, count: int | None) -> tuple[Kind, Any]:
        """So many indices from `start` on. None takes one, and drops the axis."""
        size = self._nbytes - (self.length - (count or 1)) * self._stride
        return _kind_of_slice(self, count), buffer.part(start * self._stride, size)


@lru_cache(maxsize=4096)
def _kind_of_slice(slicer: Slicer, count: int | None) -> Kind:
    own: Shape = () if count is None else (count,)
    whole = slicer._kind
    kind = Kind(slicer._before + own + slicer._after, whole.device, whole.writable)
    kind.stem = slicer._stem if own else slicer._without_axis
    return kind


def _without(stem: Stem, axis: int) -> Stem:
    tables = [(_without(x, axis), b[:axis] + b[axis + 1 :]) for x, b in stem.tables]
    strides = stem.strides[:axis] + stem.strides[axis + 1 :]
    return stem._replace(strides=strides, tables=tuple(tables))


@lru_cache(maxsize=1024)
def slicer_of(kind: Kind, axis: int) -> Slicer | None:
    """None for a tensor that is empty or has no Stem, or whose scales serve groups of
    indices along this axis."""
    stem = kind.stem
    if not stem or 0 in kind.shape:
        return None
    if any(block[axis] not in (1, None) for _, block in stem.tables):
        return None
    return Slicer(kind, axis)


def read_key(kind: Kind, key: Any) -> tuple[Slicer, int, int | None] | None:
    """The arguments of `Slicer.cut`, if the key narrows just one axis."""
    items = key if type(key) is tuple else (key,)
    spare = len(kind.shape) - len(items)
    axis, chosen, has_dots, at = 0, None, False, 0
    for item in items:
        if item is ...:
            if has_dots:
                return None
            has_dots = True
            axis += spare
        elif not (type(item) is slice and item.stop is item.start is item.step is None):
            if chosen is not None or item is None:
                return None
            chosen, at = item, axis
        axis += 1
    if chosen is None or spare + has_dots < 0 or not (slicer := slicer_of(kind, at)):
        return None
    if type(chosen) is int and -slicer.length <= chosen < slicer.length:
        return slicer, chosen % slicer.length, None
    if type(chosen) is not slice or chosen.step is not None:
        return None
    try:
        start, stop, _ = chosen.indices(slicer.length)
    except TypeError:
        return None
    return (slicer, start, stop - start) if start < stop else None
