"""A layout: the function from an element's index to its offset in memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from math import gcd, prod
from typing import Any, NamedTuple, TypeAlias

from tilebook import _pickle
from tilebook.core import tags
from tilebook.core.arguments import OutOfRangeError, integer, integers
from tilebook.core.building import cached_property
from tilebook.core.tags import MAX_RANK, Blocks, Tag

MAX_ELEMENTS = 2**56  # byte offsets then fit 64 bits with room to spare
MAX_GUESSES = 2**16  # in the search for the index at an offset

Shape: TypeAlias = tuple[int, ...]


class Digit(NamedTuple):
    """Blocking writes an index as a mixed-radix number. This is one of its digits."""

    place: int  # the digit is index // place % extent
    extent: int
    stride: int


def offset_along(digits: Iterable[Digit], index: Any) -> Any:
    """What one axis adds to the offset of an element, or of an array of them."""
    return sum(index // place % extent * stride for place, extent, stride in digits)


@dataclass(frozen=True, init=False, repr=False)
class Layout:
    """Where each element of a tensor lies in memory.

    Args:
        shape: The logical size of each axis; at most 12 axes.
        tag: Any oneDNN tag or alias, such as ``"aBcd16b"`` or ``"nhwc"``. An ``x``
            stands for the remaining axes, as in ``"axb"``. Row-major by default.

    >>> layout = Layout((2, 17, 5, 4), "nChw16c")
    >>> layout.tag, layout.padded_shape, layout.strides
    ('aBcd16b', (2, 32, 5, 4), (640, 320, 64, 16))
    >>> layout.offset((0, 16, 0, 1)), layout.index(336), layout.index(337)
    (336, (0, 16, 0, 1), None)
    """

    shape: tuple[int, ...]
    """The logical size of each axis."""
    strides: tuple[int, ...]
    """For each axis, the elements from one index to the next, or one block."""
    inner_blocks: tuple[tuple[int, int], ...]
    """``(axis, size)`` of each block, outermost first."""
    _order: tuple[int, ...]  # slowest first; strides cannot place an axis of size 1

    def __init__(self, shape: Sequence[int], tag: str | None = None) -> None:
        shape = checked_shape(shape)
        if tag is not None and not isinstance(tag, str):
            raise TypeError(
                f"tag must be a string such as 'nchw', not {tag!r}. "
                "For strides, use Layout.from_strides."
            )
        parsed = tags.parse("abx" if tag is None else tag, shape)
        self.__dict__.update(vars(dense(shape, parsed)))

    @classmethod
    def from_strides(cls, shape: Sequence[int], strides: Sequence[int]) -> "Layout":
        """A plain layout. Strides count elements, and may be negative or zero.

        >>> Layout.from_strides((2, 3), (1, 2)).tag
        'ba'
        >>> Layout.from_strides((2, 3), (-3, 1)).offset((0, 0))
        3
        """
        shape, strides = checked_shape(shape), integers(strides, "strides")
        if len(strides) != len(shape):
            raise ValueError(
                f"strides {strides} has {len(strides)} entries, but shape {shape} "
                f"has {len(shape)} axes. Pass one stride for each axis."
            )
        return strided(shape, strides)

    @cached_property
    def padded_shape(self) -> tuple[int, ...]:
        """The shape, rounded up to whole blocks."""
        if not self.inner_blocks:
            return self.shape
        return tuple(prod(d.extent for d in digits) for digits in self._digits)

    @cached_property
    def span(self) -> int:
        """The elements from the lowest to the highest, with padding and gaps."""
        if 0 in self.shape:
            return 0
        return 1 + sum(abs(d.stride) * (d.extent - 1) for d in chain(*self._digits))

    @cached_property
    def tag(self) -> str | None:
        """The tag in letters; None if the strides are not those of any tag."""
        tag = Tag(self._order, self.inner_blocks)
        return str(tag) if self.same_memory(dense(self.shape, tag)) else None

    def offset(self, index: Sequence[int]) -> int:
        """Where an element lies, counted in elements from the lowest one."""
        index = integers(index, "index")
        if len(index) != len(self.shape) or not all(
            0 <= i < size for i, size in zip(index, self.shape, strict=True)
        ):
            raise OutOfRangeError(
                f"index {index} is outside shape {self.shape}. "
                "Pass one entry for each axis, from 0 to below its size."
            )
        return self._origin + sum(map(offset_along, self._digits, index))

    def index(self, offset: int) -> tuple[int, ...] | None:
        """The element at an offset; None in padding or in a gap."""
        offset = integer(offset, "offset")
        if not 0 <= offset < self.span:
            raise OutOfRangeError(
                f"offset {offset} is outside {self!r}, which spans {self.span} "
                "elements. Pass an offset from 0 to below that."
            )
        index = self._find(self._by_stride, offset, self.span - 1, count())
        if index is None or any(i >= n for i, n in zip(index, self.shape, strict=True)):
            return None
        return tuple(index)

    def same_memory(self, other: "Layout") -> bool:
        """Whether both put every element at the same offset of an equal span.

        >>> Layout((2, 1, 5, 4), "nchw").same_memory(Layout((2, 1, 5, 4), "nhwc"))
        True
        """
        if not isinstance(other, Layout):
            raise TypeError(f"other must be a Layout, not {other!r}.")
        return (self.shape, self.span) == (other.shape, other.span) and (
            not self.span or self._bends == other._bends
        )

    def __repr__(self) -> str:
        if self.tag is not None:
            return f"Layout({self.shape}, {self.tag!r})"
        if not self.inner_blocks:
            return f"Layout.from_strides({self.shape}, {self.strides})"
        return (
            f"<Layout {self.shape}, strides {self.strides}, blocks {self.inner_blocks}>"
        )

    def _repr_html_(self) -> str:
        from tilebook.svg import draw_layout

        return draw_layout(repr(self), self.shape, self.span, self.offset, self.index)

    def __reduce__(self) -> tuple[Any, ...]:
        fields = {"shape": self.shape, "strides": self.strides}
        more = {"blocks": self.inner_blocks, "order": self._order}
        return _pickle.load, ("Layout", 1, fields | more)

    @cached_property
    def _digits(self) -> tuple[tuple[Digit, ...], ...]:
        """The digits of each axis, lowest place first. The last counts blocks."""
        if not self.inner_blocks:
            axes = zip(self.shape, self.strides, strict=True)
            return tuple((Digit(1, size, stride),) for size, stride in axes)
        digits: list[list[Digit]] = [[] for _ in self.shape]
        places, stride = [1] * len(self.shape), 1
        for axis, size in reversed(self.inner_blocks):
            if size > 1:
                digits[axis].append(Digit(places[axis], size, stride))
            places[axis] *= size
            stride *= size
        return tuple(
            (*inner, Digit(place, -(-size // place), stride))
            for inner, place, size, stride in zip(
                digits, places, self.shape, self.strides, strict=True
            )
        )

    @cached_property
    def _by_stride(self) -> list[tuple[int, Digit]]:
        """(axis, digit) for the digits that can change, widest stride first."""
        pairs = [(a, d) for a, digits in enumerate(self._digits) for d in digits]
        moving = (pair for pair in pairs if pair[1].extent > 1)
        return sorted(moving, key=lambda pair: -abs(pair[1].stride))

    @cached_property
    def _origin(self) -> int:
        """The offset of element (0, 0, ...): above 0 if a stride is negative."""
        if not self.span or min(self.strides, default=0) >= 0:
            return 0
        return -sum(min(d.stride, 0) * (d.extent - 1) for _, d in self._by_stride)

    @cached_property
    def _nested(self) -> bool:
        """Whether each stride steps over everything that the narrower ones reach."""
        reach = 0
        for _, digit in reversed(self._by_stride):
            if abs(digit.stride) <= reach:
                return False
            reach += abs(digit.stride) * (digit.extent - 1)
        return True

    @cached_property
    def _bends(self) -> list[tuple[int, int, int]]:
        """(axis, place, stride) wherever the offset leaves its straight line."""
        bends = []
        for axis, digits in enumerate(self._digits):
            straight_on = None
            for place, extent, stride in digits:
                if place < self.shape[axis] and stride != straight_on:
                    bends.append((axis, place, stride))
                straight_on = extent * stride
        return bends

    def _find(
        self,
        digits: list[tuple[int, Digit]],
        offset: int,
        reach: int,
        guesses: Iterator[int],
    ) -> list[int] | None:
        """Solve for the digits. A nested layout has one candidate at each step."""
        if not digits:
            return None if offset else [0] * len(self.shape)
        axis, (place, extent, stride) = digits[0]
        step = abs(stride)
        if not step:
            return self._find(digits[1:], offset, reach, guesses)
        if not self._nested and offset % gcd(*(d.stride for _, d in digits)):
            return None
        reach -= step * (extent - 1)
        lowest = max(0, -((reach - offset) // step))
        for value in range(lowest, min(extent - 1, offset // step) + 1):
            if next(guesses) > MAX_GUESSES:
                raise ValueError(
                    f"strides {self.strides} interleave so that {MAX_GUESSES:,} guesses"
                    " find no element at the offset. Ask a reordered copy instead."
                )
            index = self._find(digits[1:], offset - value * step, reach, guesses)
            if index is not None:
                index[axis] += place * (value if stride > 0 else extent - 1 - value)
                return index
        return None


def checked_shape(shape: Any) -> Shape:
    sizes = integers(shape, "shape")
    if len(sizes) > MAX_RANK:
        raise ValueError(
            f"shape has {len(sizes)} axes; the limit is {MAX_RANK}. "
            "Merge some with reshape."
        )
    if min(sizes, default=0) < 0:
        raise ValueError(f"shape {sizes} has a negative size. Sizes are 0 or more.")
    return sizes


def block_size(blocks: Blocks, axis: int) -> int:
    """How many indices of an axis one whole block holds; 1 if it is not blocked."""
    return prod(size for blocked, size in blocks if blocked == axis)


def block_counts(shape: Shape, blocks: Blocks) -> Shape:
    if not blocks:
        return shape
    return tuple(-(-n // block_size(blocks, a)) for a, n in enumerate(shape))


def order_of(strides: Sequence[int], counts: Sequence[int]) -> tuple[int, ...]:
    """The axes, slowest first, by oneDNN's rule. A broadcast axis keeps its place."""
    moving = [axis for axis, stride in enumerate(strides) if stride]
    ranked = iter(sorted(moving, key=lambda a: (-abs(strides[a]), -counts[a])))
    return tuple(next(ranked) if s else axis for axis, s in enumerate(strides))


def dense(shape: Shape, tag: Tag) -> Layout:
    """The layout with this order and these blocks, and no gaps."""
    counts, strides = block_counts(shape, tag.blocks), [0] * len(shape)
    stride = prod(size for _, size in tag.blocks)
    for axis in reversed(tag.order):
        strides[axis] = stride
        stride *= max(counts[axis], 1)
    return strided(shape, tuple(strides), tag.blocks, tag.order)


def dense_like(layout: Layout) -> Layout:
    return dense(layout.shape, Tag(layout._order, layout.inner_blocks))


def strided(
    shape: Shape,
    strides: tuple[int, ...],
    blocks: Blocks = (),
    order: tuple[int, ...] | None = None,
) -> Layout:
    """Every Layout is made here."""
    layout = object.__new__(Layout)
    order = order or order_of(strides, block_counts(shape, blocks))
    vars(layout).update(shape=shape, strides=strides, inner_blocks=blocks, _order=order)
    # An axis of size 0 excuses no other: NumPy refuses even such an empty array.
    elements = prod(filter(None, layout.padded_shape))
    largest = max(layout.span, elements, *map(abs, strides), 0)
    if largest > MAX_ELEMENTS:
        raise ValueError(
            f"shape {shape} with strides {strides} reaches {largest} elements; "
            "the limit is 2**56. Use a smaller shape, strides or blocks."
        )
    return layout


_pickle.READERS["Layout", 1] = strided
