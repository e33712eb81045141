"""DLPack for the types that NumPy's own support lacks: they cross as unsigned words."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilebook.core.dtypes import BY_NAME, DType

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
# Where DLTensor.dtype.code lies in each of dlpack.h's two structs, on 64-bit machines.
_CODE_AT = {b"dltensor": 20, b"dltensor_versioned": 52}


def _type_code(capsule: Any) -> ctypes.c_uint8:
    name = _name(capsule)
    return ctypes.c_uint8.from_address(_pointer(capsule, name) + _CODE_AT[name])


class _AsWords:
    def __init__(self, producer: Any) -> None:
        self.producer = producer
        self.dtype: DType | None = None

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.producer.__dlpack__(**options)
        code = _type_code(capsule)
        if code.value in _DTYPES:
            self.dtype, code.value = _DTYPES[code.value], _UNSIGNED
        return capsule


def import_array(producer: Any) -> NDArray[Any]:
    words = _AsWords(producer)
    array: NDArray[Any] = np.from_dlpack(words)
    return array if words.dtype is None else array.view(words.dtype)


def export_array(array: NDArray[Any], **options: Any) -> Any:
    if array.dtype not in _CODES:
        return array.__dlpack__(**options)
    capsule = array.view(f"u{array.itemsize}").__dlpack__(**options)
    _type_code(capsule).value = _CODES[array.dtype]
    return capsule
