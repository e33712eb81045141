"""A finished notebook's bytes, which the standard library is enough to read."""

import json
from typing import Any

SOLUTION = "solution"  # a cell's tag


def without_solutions(data: bytes) -> bytes:
    notebook = json.loads(data)
    notebook["cells"] = [cell for cell in notebook["cells"] if not _is_solution(cell)]
    return as_bytes(notebook)


def has_solutions(data: bytes) -> bool:
    """A reader's file may hold anything."""
    try:
        return any(map(_is_solution, json.loads(data)["cells"]))
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def as_bytes(notebook: dict[str, Any]) -> bytes:
    return (json.dumps(notebook, indent=1) + "\n").encode()


def _is_solution(cell: dict[str, Any]) -> bool:
    return SOLUTION in cell["metadata"].get("tags", ())
