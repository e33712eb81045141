"""Runs the source of a Numba function as plain Python, and that of what it calls."""

from collections.abc import Callable, Iterator
from functools import partial, update_wrapper
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from numba.extending import is_jitted

from tilebook.simd._slips import SLIPS


def as_python(function: Callable[..., Any]) -> Callable[..., Any]:
    """A twin of a Numba or Python function, in which no Numba function is compiled."""
    source = getattr(function, "py_func", function)

    def run(*arguments: Any, **keywords: Any) -> Any:
        twins = _Twins()  # made anew, since a notebook may have changed a global
        try:
            return twins.of_function(source)(
                *map(twins.of, arguments),
                **{name: twins.of(x) for name, x in keywords.items()},
            )
        except SLIPS as slip:
            _end_at_the_readers_line(slip)
            raise

    return update_wrapper(run, source)


class _Twins:
    """Copies of functions, whose globals and closures lead to the other copies."""

    def __init__(self) -> None:
        self._made: dict[Any, FunctionType] = {}

    def of(self, value: Any, user: FunctionType | None = None) -> Any:
        """What stands in for a value that the function `user` refers to."""
        if is_jitted(value):
            return self.of_function(value.py_func)
        if user and isinstance(value, FunctionType):
            is_neighbour = value.__globals__ is user.__globals__
            return self.of_function(value) if is_neighbour else value
        if user and isinstance(value, ModuleType):
            return self._of_module(value, user)
        return value

    def of_function(self, function: Any) -> Any:
        if not isinstance(function, FunctionType):
            return function
        if function not in self._made:
            self._copy(function)
        return self._made[function]

    def _copy(self, function: FunctionType) -> None:
        code, names = function.__code__, dict(function.__globals__)
        cells = tuple(CellType() for _ in code.co_freevars)
        twin = FunctionType(code, names, None, function.__defaults__, cells)
        twin.__kwdefaults__ = function.__kwdefaults__
        self._made[function] = twin  # before it is filled in, as it may call itself
        stand_in = partial(self.of, user=function)
        names |= {name: stand_in(names[name]) for name in names.keys() & _names(code)}
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            if original != CellType():  # not empty
                cell.cell_contents = stand_in(original.cell_contents)

    def _of_module(self, module: ModuleType, user: FunctionType) -> ModuleType:
        used = {name: vars(module).get(name) for name in _names(user.__code__)}
        kernels = {name: self.of(x) for name, x in used.items() if is_jitted(x)}
        if not kernels:
            return module
        twin = ModuleType(module.__name__)
        vars(twin).update(vars(module) | kernels)
        return twin


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _end_at_the_readers_line(error: BaseException) -> None:
    """Cut this package's frames from the end of the traceback."""
    last = step = error.__traceback__
    while step:
        if step.tb_frame.f_globals.get("__package__") != __package__:
            last = step
        step = step.tb_next
    if last:
        last.tb_next = None
