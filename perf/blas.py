"""NumPy's BLAS as a rival."""

from functools import cache
from typing import Any

import numpy as np  # noqa: F401  (loads the library)
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]


@cache
def _openblas() -> Any:
    """NumPy's own comes first: SciPy may bring a second."""
    found = ThreadpoolController().select(internal_api="openblas").lib_controllers
    return min(found, key=lambda one: "numpy" not in one.filepath, default=None)


def name() -> str:
    """Targets are stated for OpenBLAS, so no other BLAS may go by its name."""
    return "OpenBLAS" if _openblas() else "NumPy"


def versions() -> dict[str, str]:
    one = _openblas()
    return {"OpenBLAS": f"{one.version} ({one.architecture})"} if one else {}


def thread_count() -> int | None:
    """What OpenBLAS says that it uses now."""
    one = _openblas()
    return one.num_threads if one else None


def threads(count: int) -> Any:
    """A context in which it uses this many threads."""
    return ThreadpoolController().limit(limits=count, user_api="blas")
