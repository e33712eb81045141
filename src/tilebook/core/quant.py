"""A Quant: the scales, zero points and offsets that give stored numbers a value."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

import tilebook_reference as ref
from tilebook import _pickle
from tilebook.core import dtypes
from tilebook.core import quant_checks as checks
from tilebook.core.arguments import flag
from tilebook.core.building import cached_property
from tilebook.core.digest import digest
from tilebook.core.granularity import Block, Granularity, Spelling, grid_of
from tilebook.core.layout import Shape


class Quant:
    """How stored numbers stand for values: ``scale * (stored - zero_point) + offset``.

    It copies what it is given and never changes. The counts are checked when it meets
    a tensor.

    Args:
        scale: One finite number, or one for each block in row-major order. An array
            of f16, bf16 or e8m0 keeps its type; anything else becomes f32.
        zero_point: One integer or one for each block, in the range of the stored
            type. An array of s8, u8, s4 or u4 keeps its type; others become s32.
        offset: One finite number, or one for each scale. An array of f16 or bf16 keeps
            its type; anything else becomes f32. Storing a value subtracts it first.
        axis: As for :class:`Granularity`.
        block: Likewise.
        mask: Likewise.
        groups: Likewise.
        zero_point_mask: For zero points whose blocks are not those of the scales.
        zero_point_groups: Likewise.
        convention: ``"onednn"`` stores ``rint(x * (1/scale) + zero_point)``, and
            ``"onnx"`` stores ``rint(x / scale) + zero_point``. They differ on ties.
        saturate: Clamp to the largest finite value when storing floats. By default
            it is on under ``"onnx"``. Integers always saturate.

    >>> import tilebook as tb
    >>> q = Quant([0.5, 10], axis=0)
    >>> np.asarray(tb.dequantize(tb.asarray(np.array([[1, 2], [3, 4]], "i1"), q)))
    array([[ 0.5,  1. ],
           [30. , 40. ]], dtype=float32)
    """

    # Arrays, or the tensors that a result carries, which are read only when asked for.
    _values: tuple[Any, Any]
    _offset: Any  # likewise, or None
    _spellings: tuple[Spelling, Spelling]
    _convention: str
    _saturate: bool
    _attached: dict[Any, Any]  # see api/attach.py
    _nonzero = False  # True if it is known without reading that no scale is 0
    _made_for: str | None = None  # the type for which the scales were found
    _any_zero_point = False  # benchdnn's cases take zero points that no type holds

    def __init__(
        self,
        scale: ArrayLike,
        zero_point: ArrayLike = 0,
        *,
        offset: ArrayLike | None = None,
        axis: int | Sequence[int] | None = None,
        block: Sequence[int | None] | None = None,
        mask: int | None = None,
        groups: Sequence[int] | None = None,
        zero_point_mask: int | None = None,
        zero_point_groups: Sequence[int] | None = None,
        convention: str = "onednn",
        saturate: bool | None = None,
    ) -> None:
        spelling = Spelling.checked(axis, block, mask, groups)
        own = Spelling.checked(
            None, None, zero_point_mask, zero_point_groups, "zero_point_"
        )
        self._values = (
            checks.checked_scale(scale),
            checks.checked_zero_point(zero_point),
        )
        self._offset = None
        if offset is not None:
            self._offset = checks.checked_offset(offset, self._values[0].shape)
        self._spellings = spelling, spelling if own.mask is None else own
        self._convention = checks.checked_convention(convention)
        self._saturate = (
            convention == "onnx" if saturate is None else flag(saturate, "saturate")
        )
        self._attached = {}

    @classmethod
    def from_range(
        cls,
        low: ArrayLike,
        high: ArrayLike,
        dtype: DTypeLike,
        symmetric: bool | None = None,
        *,
        scale_dtype: DTypeLike = "f32",
        **options: Any,
    ) -> "Quant":
        """The Quant that :func:`quantize` finds for values from `low` to `high`.

        For a range in each block, pass arrays, and `axis`, `block` or `mask` among
        the `options`, which are those of the constructor.

        >>> Quant.from_range(-1.0, 1.55, "u8")
        Quant(0.01, 100, saturate=True)
        """
        if options.get("offset") is not None:
            raise ValueError(
                "offset would move the range that the scales were found for. Leave it "
                "out, or make the Quant yourself: Quant((high - low) / steps, "
                "offset=low)."
            )
        stored, symmetric, scale_type = checks.checked_search(
            dtype, symmetric, scale_dtype
        )
        ends = [checks.finite(x, name) for name, x in (("low", low), ("high", high))]
        if len({end.shape for end in ends if end.ndim}) > 1 or np.greater(*ends).any():
            raise ValueError(
                f"low={ends[0]} and high={ends[1]} are no range. Pass numbers, or "
                "arrays of one shape, with low at most high."
            )
        lows, highs = np.broadcast_arrays(*ends)
        found = ref.scales_for_range(lows, highs, stored, symmetric, scale_type)
        if not np.isfinite(found[0].astype(np.float32)).all():
            raise checks.scale_overflow(scale_type)
        options.setdefault("saturate", True)
        quant = cls(*found, **options)
        quant._made_for = dtypes.name(stored)
        return quant

    @cached_property
    def scale(self) -> NDArray[Any]:
        """The scales, read-only. Those that were found have the shape of the grid, or
        no axes if there is only one."""
        return _read_only(self._values[0])

    @cached_property
    def zero_point(self) -> NDArray[Any]:
        """The zero points, likewise."""
        return _read_only(self._values[1])

    @cached_property
    def offset(self) -> NDArray[Any] | None:
        """The offsets, in the shape of the scales; None if there are none."""
        return None if self._offset is None else _read_only(self._offset)

    @property
    def convention(self) -> str:
        """``"onednn"`` or ``"onnx"``."""
        return self._convention

    @property
    def saturate(self) -> bool:
        """Whether floats are clamped before they are stored."""
        return self._saturate

    def granularity(self, shape: Sequence[int]) -> Granularity:
        """Which elements of a tensor of this shape share a scale."""
        return Granularity(shape, block=self._block(0, Granularity(shape).shape))

    def zero_point_granularity(self, shape: Sequence[int]) -> Granularity:
        """Which of them share a zero point."""
        return Granularity(shape, block=self._block(1, Granularity(shape).shape))

    def _block(self, which: int, shape: Shape) -> Block:
        """The block of the scales (0) or the zero points (1), if their count fits."""
        name, spelling = ("scale", "zero_point")[which], self._spellings[which]
        given, block = self._values[which].shape, spelling.block_in(shape)
        grid = grid_of(shape, block)
        if prod(given) == 1 != prod(grid):
            return (None,) * len(shape)
        if prod(given) != prod(grid):
            raise checks.wrong_count(name, prod(given), spelling, shape)
        long, wanted = ([n for n in sizes if n > 1] for sizes in (given, grid))
        if len(long) == len(wanted) and long != wanted:
            raise ValueError(
                f"{name} has shape {given}, but {spelling} of shape {shape} makes a "
                f"grid of {grid}. Transpose it, or flatten it if its order is right."
            )
        return block

    def _key(self) -> tuple[Any, ...]:
        # A tensor keeps no zero points that are all 0, so their count cannot matter.
        points = self.zero_point if self.zero_point.any() else np.zeros(())
        tables = (self.scale, points.astype(np.int32))
        data = ((table.dtype, table.tobytes()) for table in tables)
        pairs = zip(self._spellings, tables, strict=True)
        blocks = (table.size > 1 and spelling.simplest() for spelling, table in pairs)
        offsets = () if self.offset is None else (self.offset.astype("f4").tobytes(),)
        return *data, *offsets, *blocks, self._convention, self._saturate

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise AttributeError(
                f"a Quant never changes. Make one with the new {name}."
            )
        super().__setattr__(name, value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quant) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        tables = [self.scale, *[self.zero_point] * bool(self.zero_point.any())]
        parts = list(map(_in_short, tables))
        if self.offset is not None:
            parts.append(f"offset={_in_short(self.offset)}")
        parts += filter(None, dict.fromkeys(map(str, self._spellings[: len(tables)])))
        if self._convention == "onnx":
            parts.append("convention='onnx'")
        if self._saturate != (self._convention == "onnx"):
            parts.append(f"saturate={self._saturate}")
        return f"Quant({', '.join(parts)})"

    def __dask_tokenize__(self) -> str:
        return digest(self)

    def __reduce__(self) -> tuple[Any, ...]:
        tables = [self.scale, self.zero_point]
        tables += [] if self.offset is None else [self.offset]
        fields = {
            "tables": [(dtypes.name(x.dtype), x.shape, x.tobytes()) for x in tables],
            "spellings": [vars(spelling) for spelling in self._spellings],
            "convention": self._convention,
            "saturate": self._saturate,
        }
        return _pickle.load, ("Quant", 1 if self.offset is None else 2, fields)


def trusted(
    values: Sequence[Any],
    spellings: Sequence[Spelling],
    convention: str,
    saturate: bool,
    offset: Any = None,
) -> Quant:
    """A Quant of values that need no check and no copy."""
    quant = object.__new__(Quant)
    quant._values, quant._offset = (values[0], values[1]), offset
    quant._spellings = spellings[0], spellings[1]
    quant._convention, quant._saturate, quant._attached = convention, saturate, {}
    return quant


def checked_quant(quant: Any) -> Quant:
    if not isinstance(quant, Quant):
        raise TypeError(
            f"quant must be a Quant, not {quant!r}. Pass tb.Quant(scale, zero_point)."
        )
    return quant


def _in_short(table: NDArray[Any]) -> str:
    if table.size == 1:
        return str(table.ravel()[0])
    return f"<{table.size} {dtypes.name(table.dtype)}>"


def _read_only(values: Any) -> NDArray[Any]:
    array = np.asarray(values).view()
    array.flags.writeable = False
    given = isinstance(values, np.ndarray)
    return array if given or array.size != 1 else array.reshape(())


def _read(
    tables: list[Any], spellings: list[Any], convention: str, saturate: bool
) -> Quant:
    """Format 2 has a third table, the offsets."""
    values = [
        np.frombuffer(data, dtypes.resolve(name)).reshape(shape)
        for name, shape, data in tables
    ]
    blocks = [Spelling(**x) for x in spellings]
    return trusted(values, blocks, convention, saturate, *values[2:])


_pickle.READERS["Quant", 1] = _pickle.READERS["Quant", 2] = _read
