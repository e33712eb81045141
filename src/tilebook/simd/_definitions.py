"""Teaches Numba an operation. Its `overload` would compile a wrapper for each use.

A definition takes a description of each argument, which it checks against the rules.
It returns the type of the result, and a function that emits it from the `Argument`s.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils, ir_utils, rewrites
from numba.core.typing import templates
from numba.extending import lower_builtin

from tilebook.core import dtypes
from tilebook.simd._emit.vec import Vec, join, splat
from tilebook.simd._numba_types import TileType, VectorType, describe, pieces_of
from tilebook.simd._rules import Kind
from tilebook.simd._slips import at_the_readers_line


class Argument(NamedTuple):
    """A value of the kernel that is being compiled."""

    context: Any
    builder: Any
    type: Any  # Numba's
    value: Any  # LLVM's

    def cast(self, to: Any) -> Any:
        return self.context.cast(self.builder, self.value, self.type, to)

    def pieces(self, kind: Kind | None = None) -> list[Vec]:
        """Those of the vector itself, or of one of this kind with the number in it."""
        builder = self.builder
        if isinstance(self.type, VectorType):
            count = len(self.value.type)
            return [
                Vec(builder, builder.extract_value(self.value, k)) for k in range(count)
            ]
        assert kind
        number = self.cast(scalar_type(kind))
        return [splat(builder, number, len(piece)) for piece in pieces_of(kind)]

    def vector(self) -> Vec:
        """In one piece, for an operation in which lanes meet."""
        return join(self.pieces())

    def integers(self) -> list[Any]:
        """The items of a tuple, or the one integer, as int64."""
        if not isinstance(self.type, types.BaseTuple):
            return [self.cast(types.intp)]
        values = cgutils.unpack_tuple(self.builder, self.value)
        items = zip(values, self.type, strict=True)
        return [self.context.cast(self.builder, *x, types.intp) for x in items]


def scalar_type(kind: Kind) -> Any:
    return from_dtype(dtypes.BY_NAME[kind.dtype])


class Code(NamedTuple):
    result: Any  # a Kind, or a type of Numba
    emit: Callable[..., Any]  # gives a Vec, its pieces, a value of LLVM, or None


Definition: TypeAlias = Callable[..., Code]

_METHODS: dict[str, Any] = {}
_RENAMED_VIEW = "_view_of_vector"


def define_function(function: Callable[..., Any], definition: Definition) -> None:
    """One of ours, which may be called with keywords."""
    template = _template(function, definition, inspect.signature(function))
    templates.infer_global(function, types.Function(template))
    lower_builtin(function, types.VarArg(types.Any))(_lowering(definition))


def define_operator(
    function: Callable[..., Any], definition: Definition, *patterns: tuple[Any, ...]
) -> None:
    """One of Python's, for arguments that fit one of the patterns of classes."""

    def fits(arguments: tuple[Any, ...]) -> bool:
        return any(
            len(arguments) == len(pattern) and all(map(isinstance, arguments, pattern))
            for pattern in patterns
        )

    template = _template(function, definition, applies=fits)
    templates.infer_global(function, types.Function(template))
    for pattern in patterns:
        lower_builtin(function, *pattern)(_lowering(definition))


def define_method(method: Callable[..., Any], definition: Definition) -> None:
    _, *parameters = inspect.signature(method).parameters.values()
    key = f"simd.{method.__name__}"
    _METHODS[method.__name__] = _template(
        key, definition, inspect.Signature(parameters)
    )
    lower_builtin(key, VectorType, types.VarArg(types.Any))(_lowering(definition))


@templates.infer_getattr
class _Methods(templates.AttributeTemplate):  # type: ignore[misc]
    key = VectorType

    @at_the_readers_line
    def generic_resolve(self, vector: VectorType, name: str) -> Any:
        name = "view" if name == _RENAMED_VIEW else name
        if name not in _METHODS:
            raise TypeError(f"a vector has no {name!r}. It has {', '.join(_METHODS)}.")
        return types.BoundFunction(_METHODS[name], vector)


@rewrites.register_rewrite("after-inference")
class _RenameView(rewrites.Rewrite):  # type: ignore[misc]
    """A later pass of Numba refuses any `.view` that is not NumPy's, by its name."""

    def match(self, function: Any, block: Any, types_of: Any, calls: Any) -> bool:
        self.block = block
        self.views = [
            x
            for x in block.find_exprs("getattr")
            if x.attr == "view" and isinstance(types_of[x.value.name], VectorType)
        ]
        return bool(self.views)

    def apply(self) -> Any:
        for view in self.views:
            view.attr = _RENAMED_VIEW
        return self.block


def _template(
    function: Any,
    definition: Definition,
    parameters: inspect.Signature | None = None,
    applies: Callable[[tuple[Any, ...]], bool] = lambda arguments: True,
) -> Any:
    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key, prefer_literal = function, True
        this = None  # Numba sets it to the vector whose method this is

        @at_the_readers_line
        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            if not applies(arguments):
                return None
            if parameters:
                arguments = _in_order(parameters, arguments, keywords)
            receiver: list[Any] = [] if self.this is None else [self.this]
            result = _code(definition, [*receiver, *arguments]).result
            result = VectorType(result) if isinstance(result, Kind) else result
            signature = templates.signature(result, *arguments, recvr=self.this)
            return signature.replace(pysig=parameters)

    return Template


def _in_order(
    parameters: inspect.Signature, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[Any, ...]:
    given = parameters.bind(*arguments, **keywords).arguments
    return tuple(
        given.get(name, _constant_type(parameter.default))
        for name, parameter in parameters.parameters.items()
    )


def _constant_type(default: Any) -> Any:
    return types.none if default is None else types.maybe_literal(default)


def _code(definition: Definition, arguments: Any) -> Code:
    return definition(
        *(x if isinstance(x, TileType) else describe(x) for x in arguments)
    )


def _lowering(definition: Definition) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        typed = zip(signature.args, values, strict=True)
        arguments = (Argument(context, builder, *x) for x in typed)
        result = _code(definition, signature.args).emit(*arguments)
        if result is None:
            return context.get_dummy_value()
        if isinstance(result, Vec):
            result = [result.pick(x) for x in pieces_of(signature.return_type.kind)]
        return packed(result) if isinstance(result, list) else result

    return lower


def packed(pieces: list[Vec]) -> Any:
    builder, kinds = pieces[0].builder, [piece.value.type for piece in pieces]
    value = ir.LiteralStructType(kinds, packed=True)(None)
    for at, piece in enumerate(pieces):
        value = builder.insert_value(value, piece.value, at)
    return value


def keep_in_place(*functions: Callable[..., Any]) -> None:
    """Out of a `prange` loop, Numba lifts any call whose arguments do not change."""
    names = {function.__name__ for function in functions}

    def is_pure(call: Any, lives: Any, call_list: list[Any]) -> bool | None:
        return False if call_list and call_list[0] in (*names, *functions) else None

    ir_utils.is_pure_extensions.append(is_pure)
