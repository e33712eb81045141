"""The permanent loader. Stored pickles name `tilebook._pickle.load`: never move it."""

from collections.abc import Callable
from typing import Any

# A new format adds a reader; the old ones stay, so that old files still open.
READERS: dict[tuple[str, int], Callable[..., Any]] = {}


def load(kind: str, version: int, fields: dict[str, Any]) -> Any:
    """Rebuild a value from its plain data."""
    if (kind, version) not in READERS:
        raise ValueError(
            f"this {kind} was stored in format {version}, by a newer tilebook. "
            "Upgrade tilebook to open it."
        )
    return READERS[kind, version](**fields)
