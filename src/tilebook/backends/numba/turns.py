"""A loop that stays as it is written."""

from collections.abc import Iterable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from tilebook.backends.numba.intrinsics import INT, opaque
from tilebook.backends.numba.subroutines import define
from tilebook.simd._emit.llvm import I64


def turns(start: int, stop: int, step: int = 1) -> Iterable[int]:
    """`range`, for a positive step, with a counter of which LLVM knows nothing.

    So LLVM neither unrolls the loop nor vectorizes it, and does not give each address
    in it a pointer of its own to advance. Nor does the loop start with a division.
    """
    return range(start, stop, step)


class _Turns(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("turns", INT)


@register_model(_Turns)
class _Model(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Turns) -> None:
        fields = ("counter", types.EphemeralPointer(INT)), ("stop", INT), ("step", INT)
        super().__init__(manager, kind, fields)


def _begin(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    typed = zip(values, signature.args, strict=True)
    start, stop, *step = (context.cast(builder, *x, INT) for x in typed)
    state = context.make_helper(builder, signature.return_type)
    state.stop, state.step = stop, step[0] if step else I64(1)
    state.counter = cgutils.alloca_once_value(builder, builder.sub(start, state.step))
    return state._getvalue()


@lower_builtin("iternext", _Turns)
@iternext_impl(RefType.UNTRACKED)
def _next(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    state = context.make_helper(builder, signature.args[0], values[0])
    index = opaque(builder, builder.add(builder.load(state.counter), state.step))
    result.set_valid(builder.icmp_signed("<", index, state.stop))
    result.yield_(index)
    builder.store(index, state.counter)


define(turns, lambda *_: _Turns(), _begin)
