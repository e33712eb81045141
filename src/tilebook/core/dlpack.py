"""DLPack, through NumPy. Types that its support lacks cross as unsigned words."""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilebook.core.dtypes import BY_NAME, DType

DEVICES = {
    "cpu": (1, 0),
    "opencl": (4, 0),
}  # the kind, as dlpack.h numbers it, and which
_UNSIGNED = 1
_CODES = {
    BY_NAME[name]: code
    for name, code in {"bf16": 4, "f8_e4m3": 10, "f8_e5m2": 12, "e8m0": 14}.items()
}
_DTYPES = {code: dtype for dtype, code in _CODES.items()}

# Private prototypes: setting argtypes on ctypes.pythonapi would affect other libraries.
_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# Where the DLTensor lies in each of dlpack.h's two structs, on 64-bit machines.
_TENSOR_AT = {b"dltensor": 0, b"dltensor_versioned": 32}
_FLAGS_AT, _READ_ONLY, _COPIED = 24, 1, 2  # only the versioned struct has flags


class NotOnHostError(BufferError, ValueError):
    """DLPack asks for a BufferError, and `Tensor.data` raises a ValueError."""


class _Head(ctypes.Structure):
    """The first fields of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
    )


def _head(capsule: Any) -> _Head:
    name = _name(capsule)
    return _Head.from_address(_pointer(capsule, name) + _TENSOR_AT[name])


def _is_writable(capsule: Any) -> bool:
    """Whether a write is allowed, and reaches the producer's own memory."""
    if (name := _name(capsule)) == b"dltensor":
        return True
    flags = ctypes.c_uint64.from_address(_pointer(capsule, name) + _FLAGS_AT)
    return not flags.value & (_READ_ONLY | _COPIED)


class _AsWords:
    def __init__(self, producer: Any) -> None:
        self.producer = producer
        self.dtype: DType | None = None
        self.has_memory = self.writable = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.producer.__dlpack__(**options)
        head = _head(capsule)
        self.has_memory, self.writable = bool(head.data), _is_writable(capsule)
        if head.code in _DTYPES:
            self.dtype, head.code = _DTYPES[head.code], _UNSIGNED
        return capsule


def import_array(producer: Any) -> NDArray[Any]:
    if getattr(producer, "requires_grad", False):
        raise ValueError(
            f"{_named(producer)} has requires_grad=True, but tilebook computes no "
            "gradients. Pass its .detach(), which shares its memory."
        )
    # PyTorch negates some views lazily, and exports them without the sign.
    if hasattr(producer, "is_neg") and producer.is_neg():
        raise ValueError(
            f"{_named(producer)} is a negated view, whose sign DLPack would drop. "
            "Pass its .resolve_neg()."
        )
    words = _AsWords(producer)
    try:
        array: NDArray[Any] = np.from_dlpack(words)
    except (BufferError, RuntimeError) as error:
        raise TypeError(
            f"{_named(producer)} cannot be shared: {str(error).rstrip('.')}. Pass a "
            "dense tensor in the CPU's memory, of a type that tilebook has."
        ) from error
    if array.size and not words.has_memory:  # NumPy has made up some, unset
        raise ValueError(
            f"{_named(producer)} has no memory: it is fake, or its storage was freed. "
            "Pass one that holds values."
        )
    if array.flags.writeable != words.writable:
        array = _with_access(array, words.writable)
    return array if words.dtype is None else array.view(words.dtype)


def _with_access(array: NDArray[Any], writable: bool) -> NDArray[Any]:
    """NumPy makes all that has no flags read-only, and before 2.2.5 everything."""
    interface = array.__array_interface__ | {"data": (array.ctypes.data, not writable)}
    return np.asarray(SimpleNamespace(owner=array, __array_interface__=interface))


def export_array(array: NDArray[Any], **options: Any) -> Any:
    steps = zip(array.shape, array.strides, strict=True)
    if not options.get("copy") and any(n > 1 and step < 0 for n, step in steps):
        raise BufferError(
            f"the tensor has negative strides, {array.strides} in bytes, on which "
            "PyTorch aborts the process. Export tb.reorder(t), or use np.asarray(t)."
        )
    if array.dtype not in _CODES:
        return array.__dlpack__(**options)
    capsule = array.view(f"u{array.itemsize}").__dlpack__(**options)
    _head(capsule).code = _CODES[array.dtype]
    return capsule


def _named(producer: Any) -> str:
    kind = type(producer)
    shape = tuple(getattr(producer, "shape", ()))
    return f"the {kind.__module__}.{kind.__name__} of shape {shape}"
