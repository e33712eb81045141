"""Packs a function, with all that it uses, so that another process can run it.

cloudpickle does most of it. This adds what kernels are made of: Numba's functions,
C libraries and OpenCL programs. It loads neither Numba nor PyOpenCL to do so: an object
of theirs exists only if they are loaded already.
"""

import ctypes
import importlib
import inspect
import io
import linecache
import marshal
import os
import pickle
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from tilebook.testing._failure import is_readers, is_readers_function

_CACHED = type(lru_cache(print))
opened_libraries: set[str] = set()  # by `unpack`, in this process


@dataclass(frozen=True)
class Parcel:
    """A packed function.

    Attributes:
        data: Two pickles: the function, and then the models of its Numba types.
        sources: The lines of each file or notebook cell whose code is inside.
    """

    data: bytes
    sources: dict[str, list[str]]


def pack(fn: object, *, copy_module: bool) -> Parcel:
    """Pack `fn`, or raise whatever stops that.

    What a notebook or a script defines is copied, and modules are imported again.
    With `copy_module`, what `fn` needs of its own module is copied too, as it is now.
    """
    file = io.BytesIO()
    pickler = _Pickler(file)
    with _copied(_home(fn) if copy_module else None):
        pickler.dump(fn)
        pickler.dump(list(pickler.models))
    sources = {name: linecache.getlines(name) for name in pickler.files}
    return Parcel(file.getvalue(), sources)


def unpack(parcel: Parcel) -> Any:
    """A new copy of the function, which shares no compiled code with an earlier one."""
    for name, lines in parcel.sources.items():  # for tracebacks and Numba's messages
        linecache.cache[name] = sum(map(len, lines)), None, lines, name
    unpickler = pickle.Unpickler(io.BytesIO(parcel.data))
    fn = unpickler.load()
    for numba_type, model in unpickler.load():
        sys.modules["numba.extending"].register_model(numba_type)(model)
    return fn


def _home(fn: object) -> ModuleType | None:
    """The module that defines `fn`, if it is the reader's."""
    while isinstance(fn, partial):
        fn = fn.func
    module = inspect.getmodule(fn) or inspect.getmodule(type(fn))
    file = getattr(module, "__file__", None) or ""
    return module if file.endswith(".py") and is_readers(file) else None


@contextmanager
def _copied(module: ModuleType | None) -> Iterator[None]:
    if module is None or module.__name__ in cloudpickle.list_registry_pickle_by_value():
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.files: set[str] = set()
        self.models: list[tuple[type, Any]] = []

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            if is_readers(obj.co_filename):
                self.files.add(obj.co_filename)
            return marshal.loads, (marshal.dumps(obj),)  # cloudpickle drops its file
        if type(obj).__module__.startswith("pyopencl"):
            from tilebook.testing import _device

            return _device.reduce(obj) or super().reducer_override(obj)
        if isinstance(obj, _CACHED) and is_readers_function(obj.__wrapped__):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        reduced = _reduce_ctypes(obj) or self._reduce_numba(obj)
        return reduced or super().reducer_override(obj)

    def _reduce_numba(self, obj: Any) -> Any:
        if (numba := sys.modules.get("numba")) is None:
            return None
        if isinstance(obj, type) and not obj.__module__.startswith("numba."):
            if model := numba.core.datamodel.default_manager._handlers.get(obj):
                self.models.append((obj, model))
        elif isinstance(obj, numba.core.serialize.ReduceMixin):
            module = sys.modules.get(getattr(obj, "__module__", ""))
            name, file = getattr(obj, "__name__", ""), getattr(module, "__file__", None)
            if file and not is_readers(file) and getattr(module, name, None) is obj:
                return getattr, (module, name)
            # Numba's own way would use another pickler, and find the copy that the
            # process has compiled before, with the globals of that time.
            states = obj._reduce_states()
            if "uuid" in states:
                return _rebuild_numba, (obj._reduce_class(), states)
        return None


def _cached(fn: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(fn)


def _rebuild_numba(kind: Any, states: dict[str, Any]) -> Any:
    if source := states.get("py_func"):
        source.__module__ = None  # or Numba would import it, and look for globals there
    return kind._rebuild(**states | {"uuid": str(uuid.uuid4())})


def _reduce_ctypes(obj: Any) -> Any:
    if isinstance(obj, ctypes.CDLL):
        path = obj._name
        if path and os.path.dirname(path):
            path = os.path.abspath(path)
        # The functions that were looked up keep their argtypes here.
        used = {k: v for k, v in vars(obj).items() if isinstance(v, obj._FuncPtr)}
        return _open_library, (type(obj), path), (None, used)
    if isinstance(obj, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        library = (obj._objects or {}).get("0")
        if not isinstance(library, ctypes.CDLL):
            raise pickle.PicklingError("a bare C function pointer has no library")
        settings = obj.argtypes, obj.restype, obj.errcheck
        return _c_function, (library, obj.__name__, *settings)
    if isinstance(obj, type) and issubclass(obj, ctypes._Pointer):
        return ctypes.POINTER, (obj._type_,)
    if isinstance(obj, type) and hasattr(obj, "_dtype_") and hasattr(obj, "_flags_"):
        ndpointer = importlib.import_module("numpy.ctypeslib").ndpointer
        facts = (getattr(obj, f"_{x}_") for x in ("dtype", "ndim", "shape", "flags"))
        return ndpointer, tuple(facts)
    return None


def _open_library(kind: type[ctypes.CDLL], path: str | None) -> ctypes.CDLL:
    library = kind(path)
    if path and os.path.isabs(path):
        opened_libraries.add(path)
    return library


def _c_function(
    library: ctypes.CDLL, name: str, argtypes: Any, restype: Any, errcheck: Any
) -> Any:
    function = library[name]
    function.argtypes, function.restype = argtypes, restype
    if errcheck is not None:
        function.errcheck = errcheck
    return function
