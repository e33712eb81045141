"""Optional dependencies, and the error for something that this machine lacks."""

from importlib import import_module
from types import ModuleType


class UnavailableError(RuntimeError):
    """A back end or an optional package cannot be used here."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional module, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UnavailableError(
            f"{module} is needed but cannot be imported ({error}). "
            f'In a checkout of tilebook, run: pip install ".[{extra}]"'
        ) from error
