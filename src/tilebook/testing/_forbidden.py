"""Finds `@` and its other names in an attempt, and in the reader's functions that it
uses. This reads the bytecode, so a decorator or a comment is no false alarm."""

import dis
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tilebook.testing._failure import Line, is_readers_function

_NAMES = "dot", "matmul", "einsum", "tensordot", "inner", "vdot", "vecdot"
_PRODUCTS = {id(getattr(np, name)): f"np.{name}" for name in _NAMES} | {
    id(getattr(np.linalg, name)): f"np.linalg.{name}"
    for name in ("matmul", "multi_dot", "tensordot", "vecdot")
}


@dataclass(frozen=True)
class Use:
    what: str
    line: Line


def find_matmul(fn: object) -> Use | None:
    """The first place at which NumPy is left to multiply the matrices."""
    waiting, seen = [fn], set()
    while waiting:
        function = _source(waiting.pop())
        if function is None or function in seen:
            continue
        seen.add(function)
        for code, step, value in _steps(function.__code__, _visible(function)):
            if what := _product(step, value):
                number = step.positions.lineno or 0
                return Use(what, Line.at(code.co_filename, number, code.co_name))
            waiting.append(value)
    return None


def _source(value: Any) -> FunctionType | None:
    """The reader's Python function behind a value, if there is one."""
    while isinstance(value, partial):
        value = value.func
    if not callable(value):
        return None
    inner = inspect.unwrap(value)  # which passes Numba's decorators too
    for each in (inner, getattr(inner, "__func__", None), type(inner).__call__):
        if is_readers_function(each):
            return each
    return None


def _visible(function: FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    filled = {name: cell.cell_contents for name, cell in cells if cell != CellType()}
    return function.__globals__ | filled


def _steps(
    code: CodeType, names: dict[str, Any]
) -> Iterator[tuple[CodeType, Any, Any]]:
    """Each instruction, with the global or the module's attribute that it loads."""
    value = None
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            value = names.get(step.argval)
        elif _is_attribute(step) and isinstance(value, ModuleType):
            value = getattr(value, step.argval, None)
        elif step.opname != "EXTENDED_ARG":
            value = None
        yield code, step, value
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _steps(inner, names)


def _is_attribute(step: dis.Instruction) -> bool:
    return step.opname in ("LOAD_ATTR", "LOAD_METHOD")


def _product(step: dis.Instruction, value: Any) -> str | None:
    if step.opname == "BINARY_OP" and step.argrepr in ("@", "@="):
        return "@"
    if _is_attribute(step) and step.argval == "dot" and value is None:
        return ".dot, which is @ by another name"
    name = _PRODUCTS.get(id(value))
    return name and f"{name}, which is @ by another name"
