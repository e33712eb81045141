"""A Tensor: a buffer, a layout, a type, and perhaps scales."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilebook import _pickle, dispatch
from tilebook.api import arrays
from tilebook.api.family import Kin, adopt
from tilebook.api.kind import Kind, kind_of
from tilebook.api.scales import Scales, Table
from tilebook.api.slicing import read_key, slicer_of
from tilebook.core import dlpack, dtypes, views
from tilebook.core.arguments import integers
from tilebook.core.digest import digest
from tilebook.core.layout import Layout, Shape
from tilebook.core.quant import Quant
from tilebook.core.spec import Spec
from tilebook.core.storage import Buffer, HostBuffer
from tilebook.svg import draw_layout


class _Provided:
    """What a Tensor's methods need from the primitives. Those are built on Tensor, so
    each of them sets its entry when it is imported."""

    binary: Callable[..., "Tensor"]  # binary.py
    matmul: Callable[..., "Tensor"]  # matmul.py
    reorder: Callable[..., "Tensor"]  # reorder.py
    sliced_table: Callable[..., Table]  # travel.py
    reshaped_table: Callable[[Table, Shape, Shape], Table]  # travel.py


provided = _Provided()


def _operator(op: str, reflected: bool = False) -> Callable[[Any, Any], "Tensor"]:
    def method(self: Any, other: Any) -> Any:
        if isinstance(other, np.generic) or not isinstance(other, Tensor | int | float):
            return NotImplemented  # so NumPy's arrays and scalars do it their own way
        a, b = (other, self) if reflected else (self, other)
        return provided.binary(op, a, b)

    return method


class Tensor:
    """Values of one type, laid out in one buffer, on the host or on a device.

    Make one with :func:`asarray`, :func:`from_buffer` or :func:`empty`, or get it from
    a primitive. ``np.asarray(t)`` gives the values in logical order, as a view where
    strides can express one. ``t[i, a:b]`` is a view, valid as ``out=``; on a blocked
    axis it must take whole blocks. A plain tensor exports DLPack. A pickle keeps the
    layout, but closes the gaps of a view, and opens on the host.

    With a Tensor or a Python number, ``+ - * /`` are :func:`binary`, which computes in
    f32 and saturates. With a NumPy array or scalar they are NumPy's, and give an array.
    ``t += u`` makes a new Tensor; to write in place, pass ``out=t`` to :func:`binary`.

    A Quant follows its tensor into views and pickles. ``np.asarray`` still gives the
    stored numbers; NumPy's ufuncs and DLPack, which would drop the scales, are refused.

    >>> import tilebook as tb
    >>> t = tb.reorder(np.arange(6, dtype="i4").reshape(2, 3), "aB2b")
    >>> t.data
    array([0, 1, 2, 0, 3, 4, 5, 0], dtype=int32)
    >>> np.asarray(t[1])
    array([3, 4, 5], dtype=int32)
    """

    __slots__ = (
        "__weakref__",
        "_buffer",
        "_kin",
        "_kind",
        "_last_write",
        "_scales",
        "_stamp",
    )
    _kind: Kind
    _buffer: Buffer
    _scales: Scales | None
    _kin: Kin | None  # once it has scales, and is a view or has one
    _stamp: object  # unique, and unlike an id never used again while someone holds it
    _last_write: tuple[Any, Any]  # see call.py

    def __init__(self, *arguments: object) -> None:
        raise TypeError("make a Tensor with tb.asarray, tb.from_buffer or tb.empty.")

    @property
    def shape(self) -> tuple[int, ...]:
        """The logical size of each axis."""
        return self._kind.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements, as a NumPy dtype."""
        return self._kind.spec.dtype

    @property
    def layout(self) -> Layout:
        """Where each element lies in the buffer."""
        return self._kind.spec.layout

    @property
    def quant(self) -> Quant | None:
        """What gives the stored numbers their values; None if they are the values.

        A Quant never changes. After :func:`quantize` has updated the scales, ask again.
        """
        return self._scales.quant if self._scales else None

    @property
    def device(self) -> str:
        """``"cpu"`` or ``"opencl"``."""
        return self._kind.device

    @property
    def data(self) -> NDArray[Any]:
        """The flat host buffer, padding included; not a copy.

        Four-bit types give ``uint8``, with the even offset in the low half of a byte.
        A view that starts at an odd offset starts in the high half of the first.
        """
        data = np.asarray(self._host_buffer("data"))
        return data if dtypes.bits(self.dtype) == 4 else data.view(self.dtype)

    @property
    def T(self) -> "Tensor":
        """A view with the axes reversed."""
        return self.transpose()

    def transpose(self, *axes: int | Sequence[int]) -> "Tensor":
        """A view with the axes in this order; reversed if none is given."""
        order = axes[0] if len(axes) == 1 else axes or range(len(self.shape))[::-1]
        order = integers(order, "axes")

        def follow(table: Table) -> Table:
            block = tuple(table.block[axis] for axis in order)
            return Table(table.values.transpose(order), block)

        return self._view(views.transpose(self.layout, order), 0, follow)

    def reshape(self, *shape: int | Sequence[int]) -> "Tensor":
        """A view with another shape, in which one size may be -1. It never copies."""
        sizes = shape[0] if len(shape) == 1 else shape
        layout = views.reshape(self.layout, sizes)
        if layout.shape == self.shape:
            return self._view(self.layout, 0, lambda table: table)
        return self._view(
            layout,
            0,
            lambda table: provided.reshaped_table(table, self.shape, layout.shape),
        )

    def to(self, device: str) -> "Tensor":
        """This tensor on ``"cpu"`` or ``"opencl"``; itself if it is there already."""
        if not isinstance(device, str) or device not in dispatch.DEFAULT_BACKEND:
            error = ValueError if isinstance(device, str) else TypeError
            raise error(f"device={device!r} is unknown. Pass 'cpu' or 'opencl'.")
        if device == self.device:
            return self
        buffer = self._buffer.to_host()
        if device != "cpu":
            buffer = dispatch.load(device).upload(buffer)
        return bind(self._kind.spec, buffer, self._scales and self._scales.to(device))

    def __getitem__(self, key: Any) -> "Tensor":
        if simple := read_key(self._kind, key):
            slicer, start, count = simple
            kind, buffer = slicer.cut(self._buffer, start, count)
            if not (scales := self._scales):
                return assemble(kind, buffer)
            tables = [_cut(table, slicer.axis, start, count) for table in scales.tables]
            view = assemble(kind, buffer, scales.with_tables(tuple(tables)))
            follow = partial(_cut, axis=slicer.axis, start=start, count=count)
            adopt(view, self, scales, follow, key)
            return view
        layout, offset = views.subscript(self.layout, key)
        if self._scales:  # an update follows the key again, and `i += 1` may change it
            key = deepcopy(key)
        follow = partial(provided.sliced_table, shape=self.shape, key=key)
        return self._view(layout, offset, follow, key)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)

    def __neg__(self) -> "Tensor":
        return provided.binary("mul", self, -1)

    def __matmul__(self, other: Any) -> "Tensor":
        return provided.matmul(self, other)

    def __rmatmul__(self, other: Any) -> "Tensor":
        return provided.matmul(other, self)

    def __array_ufunc__(self, ufunc: Any, method: str, *xs: Any, **options: Any) -> Any:
        outs = options.pop("out", ())
        if ufunc is np.matmul and method == "__call__" and not options:
            result = provided.matmul(*xs, out=outs[0] if outs else None)
            return outs[0] if outs else result
        if any(isinstance(x, Tensor) and x._scales for x in (*xs, *outs)):
            raise TypeError(
                f"np.{ufunc.__name__} would drop the scales of a quantized Tensor. Use "
                "tb.dequantize(t) for its values, or np.asarray(t) for stored numbers."
            )
        if outs:
            options["out"] = tuple(_unwrapped(x, copy=False) for x in outs)
        return getattr(ufunc, method)(*map(_unwrapped, xs), **options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        spec, buffer = self._kind.spec, self._buffer.to_host()
        values = arrays.view(spec, buffer)
        if copy is False and (values is None or self.device != "cpu"):
            raise ValueError(
                f"copy=False, but {self!r} has no NumPy view. Allow a copy."
            )
        if values is None:
            return np.asarray(arrays.gather(spec, buffer), dtype)
        return np.array(values, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        if self.device != "cpu":
            to_cpu = options.get("dl_device") == dlpack.DEVICES["cpu"]
            if not to_cpu or options.get("copy") is False:
                raise dlpack.NotOnHostError(
                    f"DLPack needs a host tensor, but this one is on {self.device!r}. "
                    "Call .to('cpu') first, or from_dlpack with device='cpu'."
                )
            return self.to("cpu").__dlpack__(**options | {"copy": True})
        values = arrays.view(self._kind.spec, self._host_buffer("DLPack"))
        if self._scales:
            raise BufferError(
                f"{self!r} has scales, which DLPack would drop. Export "
                "tb.dequantize(t), or np.asarray(t) for the stored numbers."
            )
        if values is None:
            raise BufferError(
                f"{self!r} is blocked or four-bit, so it has no DLPack form."
                " Copy it with tb.reorder, to a plain layout of whole bytes."
            )
        return dlpack.export_array(values, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.DEVICES[self.device]

    def __repr__(self) -> str:
        name = "quantized " * bool(self._scales) + dtypes.name(self.dtype)
        return f"<Tensor {name} {self.layout!r} on {self.device}>"

    def _repr_html_(self) -> str:
        def value(index: tuple[int, ...]) -> str:
            item = np.asarray(self._view(Layout(()), layout.offset(index))).item()
            return f"{item:.3g}" if isinstance(item, float) else str(item)

        layout = self.layout
        return draw_layout(
            repr(self), layout.shape, layout.span, layout.offset, layout.index, value
        )

    def __sizeof__(self) -> int:
        """With the elements and the scales: Dask budgets a worker's memory by it."""
        spec = self._kind.spec
        parts = spec, *(table.spec for table in spec.tables)
        held = sum(part.bytes_touched for part in parts) if self.device == "cpu" else 0
        return object.__sizeof__(self) + held

    def __dask_tokenize__(self) -> str:
        return digest(self)

    def __reduce__(self) -> tuple[Any, ...]:
        spec, buffer = arrays.without_gaps(self._kind.spec, self._buffer.to_host())
        fields = {
            "layout": spec.layout,
            "dtype": dtypes.NAMES.get(self.dtype, self.dtype),
            "skip": spec.skip,
            "data": np.asarray(buffer).tobytes(),
        }
        if not self._scales:
            return _pickle.load, ("Tensor", 1, fields)
        scales = self._scales.snapshot()
        tables, convention, saturate = scales.tables, *scales.scaling[1:]
        more = {"convention": convention, "saturate": saturate}
        parts = {"stored": fields, "tables": [tuple(table) for table in tables]}
        # A reader of format 1 would take the offsets for zero points.
        version = 2 if self._kind.spec.has_offset else 1
        return _pickle.load, ("QuantizedTensor", version, parts | more)

    def _with(self, scales: Scales | None) -> "Tensor":
        """The same stored numbers, with these scales or with none."""
        return bind(self._kind.spec, self._buffer, scales)

    def _view(
        self, layout: Layout, offset: int = 0, follow: Any = None, key: Any = ...
    ) -> "Tensor":
        """`follow` gives each table of the view; without it, the view has no scales."""
        bit = (self._kind.spec.skip + offset) * dtypes.bits(self.dtype)
        spec = Spec(layout, self.dtype, bit % 8 // 4 if layout.span else 0)
        buffer, scales = self._buffer.part(bit // 8, spec.nbytes), self._scales
        if not (scales and follow):
            return bind(spec, buffer)
        view = bind(spec, buffer, scales.mapped(follow))
        adopt(view, self, scales, follow, key)
        return view

    def _copy(self) -> "Tensor":
        """The same bytes in a new buffer, without scales."""
        copy = allocate(kind_of(self._kind.spec, self.device, True))
        copy._overwrite(self)
        return copy

    def _overwrite(self, other: "Tensor") -> None:
        """Take every byte of a tensor with the same layout, type and device."""
        if self.device == "cpu":
            np.asarray(self._buffer)[:] = np.asarray(other._buffer)
            return
        spec = Spec(Layout((self._buffer.size,)), np.dtype(np.uint8))
        provided.reorder(bind(spec, other._buffer), out=bind(spec, self._buffer))

    def _host_buffer(self, wanted: str) -> HostBuffer:
        if not isinstance(self._buffer, HostBuffer):
            raise ValueError(
                f"{wanted} needs a host tensor, but this one is on {self.device!r}. "
                "Call .to('cpu') first."
            )
        return self._buffer


def _cut(table: Table, axis: int, start: int, count: int | None) -> Table:
    """The table of a view that `Slicer.cut` has made."""
    values, block = table
    if block[axis] is None:
        start, count = 0, count and 1
    slicer = slicer_of(values._kind, axis)
    assert slicer
    kept = block if count else block[:axis] + block[axis + 1 :]
    return Table(assemble(*slicer.cut(values._buffer, start, count)), kept)


def _unwrapped(x: Any, copy: bool | None = None) -> Any:
    return np.asarray(x, copy=copy) if isinstance(x, Tensor) else x


def assemble(kind: Kind, buffer: Buffer, scales: Scales | None = None) -> Tensor:
    """Every Tensor is made here. Kernels trust the buffer to fit the kind."""
    tensor = object.__new__(Tensor)
    tensor._kind, tensor._buffer, tensor._scales = kind, buffer, scales
    tensor._stamp, tensor._last_write = object(), ((), None)
    tensor._kin = None
    return tensor


def bind(spec: Spec, buffer: Buffer, scales: Scales | None = None) -> Tensor:
    if scales or spec.scaling:
        spec = replace(spec, scaling=scales.scaling if scales else None)
    return assemble(kind_of(spec, buffer.device, buffer.writable), buffer, scales)


def allocate(kind: Kind) -> Tensor:
    """No kernel writes the spare half of a last byte, so it starts as zero."""
    spec = kind.spec
    if kind.device != "cpu":
        return assemble(kind, dispatch.load(kind.device).allocate(spec.nbytes))
    buffer = HostBuffer.allocate(spec.nbytes)
    if spec.layout.span % 2 and dtypes.bits(spec.dtype) == 4:
        np.asarray(buffer)[-1] = 0
    return assemble(kind, buffer)


def _read_format_1(layout: Layout, dtype: Any, skip: int, data: bytes) -> Tensor:
    tensor = allocate(kind_of(Spec(layout, dtypes.resolve(dtype), skip), "cpu", True))
    np.asarray(tensor._buffer)[:] = np.frombuffer(data, np.uint8)
    return tensor


def _read_quantized(
    stored: dict[str, Any], tables: list[Any], convention: str, saturate: bool
) -> Tensor:
    scales = Scales(tuple(Table(*x) for x in tables), convention, saturate, True)
    return _read_format_1(**stored)._with(scales)


_pickle.READERS["Tensor", 1] = _read_format_1
_pickle.READERS["QuantizedTensor", 1] = _read_quantized
_pickle.READERS["QuantizedTensor", 2] = _read_quantized
