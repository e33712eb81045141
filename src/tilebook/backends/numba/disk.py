"""Numba's cache of compiled code, such that no state of the disk can stop a kernel."""

import pickle
from contextlib import suppress
from hashlib import sha256
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.errors import NumbaWarning
from numba.core.serialize import dumps


def keep_on_disk(function: Any) -> Any:
    """Stands in for ``cache=True``, on a function that Numba has yet to compile."""
    with suppress(OSError, RuntimeError):  # no folder can be written
        function._cache = _Cache(function.__wrapped__)
    return function


class _Checked(CompileResultCacheImpl):  # type: ignore[misc]
    """Machine code with a hole in it still loads, and crashes when it runs."""

    def reduce(self, result: Any) -> tuple[bytes, bytes]:
        data = dumps(super().reduce(result))
        return sha256(data).digest(), data

    def rebuild(self, context: Any, stored: tuple[bytes, bytes]) -> Any:
        digest, data = stored
        if sha256(data).digest() != digest:
            raise ValueError("the cached code is not what was saved")
        return super().rebuild(context, pickle.loads(data))


class _Cache(FunctionCache):  # type: ignore[misc]
    _impl_class = _Checked

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """The function's name says which variant it is. Numba would add a hash of its
        closure, in which an intrinsic differs from one process to the next."""
        return signature, codegen.magic_tuple()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """None makes Numba compile the function again, and save it anew."""
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except NumbaWarning:  # the function cannot be cached, which is our fault
            raise
        except Exception:  # the disk is full, or a damaged index is read-only
            pass
