"""An operand as a log describes it: its descriptor, its shape and its scales."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tilebook.core import dtypes, views
from tilebook.core.granularity import Granularity
from tilebook.core.layout import Layout, Shape, dense_like
from tilebook.core.spec import Spec, TableSpec, roles_of

_ATTRIBUTES = {
    "scale": "attr-scales",
    "zero_point": "attr-zero-points",
    "offset": "attr-offsets",  # oneDNN has none
}


class Named(NamedTuple):
    name: str
    dtype: str
    layout: Layout
    tables: tuple[TableSpec, ...] = ()
    opaque: bool = False  # no tag describes its layout
    suffix: str = ""

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def descriptor(self) -> str:
        """
        >>> Named("src", "f32", Layout((2, 17), "aB8b")).descriptor
        'src:f32:p:blocked:aB8b::f0'
        """
        layout = self.layout
        if self.opaque:
            return f"{self.name}:{self.dtype}:a:opaque:::f0"
        flags = "p" * (layout.padded_shape != layout.shape)
        tag = layout.tag or dense_like(layout).tag
        strides = "" if layout.tag else by(layout.strides)
        return (
            f"{self.name}:{self.dtype}:{flags}:blocked:{tag}:{strides}:f0{self.suffix}"
        )

    @property
    def mask(self) -> int:
        """A bit for each axis along which it is not broadcast."""
        return sum(1 << axis for axis, size in enumerate(self.shape) if size != 1)

    def with_axis(self, axis: int) -> "Named":
        """With a new axis of size 1, which will have this number."""
        shape = *self.shape[:axis], 1, *self.shape[axis:]
        tables = (
            table._replace(block=(*table.block[:axis], None, *table.block[axis:]))
            for table in self.tables
        )
        layout = views.reshape(self.layout, shape)
        return self._replace(layout=layout, tables=tuple(tables))

    def of_rank(self, rank: int) -> "Named":
        """oneDNN does not add missing axes itself, as NumPy's broadcasting does."""
        return self if len(self.shape) >= rank else self.with_axis(0).of_rank(rank)


def named(name: str, spec: Spec, rank: int = 1) -> Named:
    return Named(name, dtypes.name(spec.dtype), spec.layout, spec.tables).of_rank(rank)


def by(sizes: Iterable[int]) -> str:
    return "x".join(map(str, sizes))


def quantization(arguments: dict[str, Named]) -> Iterator[str]:
    """The attributes for the scales, the zero points and the offsets."""
    for role, attribute in _ATTRIBUTES.items():
        items = [
            f"{argument}:{_table(x.shape, table)}"
            for argument, x in arguments.items()
            for own, table in zip(roles_of(x.tables), x.tables, strict=True)
            if own == role
        ]
        if items:
            yield f"{attribute}:{'+'.join(items)}"


def _table(shape: Shape, table: TableSpec) -> str:
    cut = Granularity(shape, block=table.block)
    text = f"{cut.mask}:{dtypes.name(table.spec.dtype)}"
    return f"{text}:{by(cut.groups)}" if cut.groups else text
