"""A tensor without its bytes, in a form that is quick to look up."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from tilebook.core import dtypes
from tilebook.core.building import cached_property
from tilebook.core.dtypes import DType
from tilebook.core.granularity import Block, grid_of
from tilebook.core.layout import Shape, strided
from tilebook.core.spec import Scaling, Spec, TableSpec


class Stem(NamedTuple):
    """All of a Spec but its shape, which is what its slices have in common. Only a
    plain layout of whole bytes, with no negative stride, has one."""

    dtype: DType
    strides: tuple[int, ...]
    tables: tuple[tuple["Stem", Block], ...] = ()
    storing: tuple[str, bool] | None = None  # the rest of a Scaling

    def spec(self, shape: Shape) -> Spec:
        spec = Spec(strided(shape, self.strides), self.dtype)
        if not self.storing:
            return spec
        tables = (TableSpec(x.spec(grid_of(shape, b)), b) for x, b in self.tables)
        return replace(spec, scaling=Scaling(tuple(tables), *self.storing))


def _stem_of(spec: Spec) -> Stem | None:
    layout, scaling = spec.layout, spec.scaling
    backwards = min(layout.strides, default=0) < 0
    if layout.inner_blocks or backwards or dtypes.bits(spec.dtype) == 4:
        return None
    tables = []
    for table in spec.tables:
        if not (stem := _stem_of(table.spec)):
            return None
        tables.append((stem, table.block))
    return Stem(
        spec.dtype, layout.strides, (*tables,), scaling[1:] if scaling else None
    )


class Kind:
    """Hashed by identity, so that a repeated call finds its kernel at C's speed.

    It is made from a Spec, or from a Stem and a shape. The other follows when it is
    asked for: making a Spec takes several times as long as slicing a tensor.
    """

    def __init__(self, shape: Shape, device: str, writable: bool) -> None:
        self.shape, self.device, self.writable = shape, device, writable

    @cached_property
    def spec(self) -> Spec:
        assert self.stem
        return self.stem.spec(self.shape)

    @cached_property
    def stem(self) -> Stem | None:
        return _stem_of(self.spec)


@lru_cache(maxsize=4096)
def kind_of(spec: Spec, device: str, writable: bool, /) -> Kind:
    """Like tensors share one Kind. If this cache drops it, a call is only slower."""
    kind = Kind(spec.layout.shape, device, writable)
    kind.spec = spec
    return kind
