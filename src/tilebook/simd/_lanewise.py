"""An operation is lanewise if no lane sees another. Each is here as IR and NumPy."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tilebook.simd import _rules
from tilebook.simd._emit import elementary
from tilebook.simd._emit.vec import Vec
from tilebook.simd._rules import F32, INTEGERS, MASK, NUMBERS, Kind, Operand


class Lanewise(NamedTuple):
    name: str
    takes: tuple[str, ...]  # the types of lanes
    emit: Callable[..., Vec]
    in_numpy: Callable[..., Any] | None  # None: only the machine code has these bits
    emit_unsigned: Callable[..., Vec] | None = None  # where that differs
    gives_mask: bool = False

    def kinds(self, *operands: Operand) -> tuple[Kind, Kind]:
        """That of the operands, and that of the result."""
        kind = _rules.common(self.name, operands, self.takes)
        return kind, Kind("bool", kind.lanes) if self.gives_mask else kind

    def emitter(self, dtype: str) -> Callable[..., Vec]:
        return (dtype[0] == "u" and self.emit_unsigned) or self.emit


def _unsigned(symbol: str) -> Callable[[Vec, Any], Vec]:
    return lambda x, y: x.emit("icmp_unsigned", symbol, x.value, x.like(y).value)


def _comparison(symbol: str, function: Callable[..., Any]) -> Lanewise:
    return Lanewise(symbol, NUMBERS, function, function, _unsigned(symbol), True)


def _shift(function: Callable[[Vec, Vec], Vec]) -> Callable[[Vec, Vec], Vec]:
    """LLVM leaves a shift by the width or more undefined. Here it gives 0."""
    return lambda x, y: function(x, y).where(_unsigned(">=")(y, x.element.width), 0)


def _shift_right_signed(x: Vec, y: Vec) -> Vec:
    most = x.element.width - 1
    return x.shift_right_signed(y.where(_unsigned(">")(y, most), most))


def _extreme(name: str, symbol: str, emit: Callable[[Vec, Vec], Vec]) -> Lanewise:
    """NumPy's own choice between 0 and -0 depends on the CPU."""
    beats = operator.gt if symbol == ">" else operator.lt
    return Lanewise(
        name,
        NUMBERS,
        emit,
        lambda x, y: np.where(beats(x, y) | np.isnan(x), x, y),
        lambda x, y: y.where(_unsigned(symbol)(x, y), x),
    )


def _abs(x: Vec) -> Vec:
    return x.apply("fabs") if x.is_float else x.where(x < 0, -x)


def _fma(x: Any, y: Any, z: Any) -> Any:
    return (x.astype(np.float64) * y + z).astype(np.float32)  # the product is exact


_BITS = INTEGERS + MASK
_RIGHT = _shift(operator.rshift)

OPERATORS: dict[Callable[..., Any], Lanewise] = {
    operator.add: Lanewise("+", NUMBERS, operator.add, np.add),
    operator.sub: Lanewise("-", NUMBERS, operator.sub, np.subtract),
    operator.mul: Lanewise("*", NUMBERS, operator.mul, np.multiply),
    operator.truediv: Lanewise("/", F32, operator.truediv, np.divide),
    operator.and_: Lanewise("&", _BITS, operator.and_, operator.and_),
    operator.or_: Lanewise("|", _BITS, operator.or_, operator.or_),
    operator.xor: Lanewise("^", _BITS, operator.xor, operator.xor),
    operator.lshift: Lanewise("<<", INTEGERS, _shift(operator.lshift), np.left_shift),
    operator.rshift: Lanewise(
        ">>", INTEGERS, _shift_right_signed, np.right_shift, emit_unsigned=_RIGHT
    ),
    operator.lt: _comparison("<", operator.lt),
    operator.le: _comparison("<=", operator.le),
    operator.gt: _comparison(">", operator.gt),
    operator.ge: _comparison(">=", operator.ge),
    operator.eq: Lanewise("==", NUMBERS, Vec.equals, np.equal, gives_mask=True),
    operator.ne: Lanewise(
        "!=", NUMBERS, lambda x, y: ~x.equals(y), np.not_equal, gives_mask=True
    ),
    operator.neg: Lanewise("-", NUMBERS, operator.neg, np.negative),
    operator.invert: Lanewise("~", _BITS, operator.invert, np.invert),
    abs: Lanewise("abs", NUMBERS, _abs, np.abs, emit_unsigned=lambda x: x),
}

FUNCTIONS = {
    "fma": Lanewise("simd.fma", F32, Vec.mul_add, _fma),
    "minimum": _extreme("simd.minimum", "<", Vec.minimum),
    "maximum": _extreme("simd.maximum", ">", Vec.maximum),
    "sqrt": Lanewise("simd.sqrt", F32, lambda x: x.apply("sqrt"), np.sqrt),
    "rint": Lanewise("simd.rint", F32, elementary.rint, np.rint),
    "exp": Lanewise("simd.exp", F32, elementary.exp, None),
    "log": Lanewise("simd.log", F32, elementary.log, None),
    "tanh": Lanewise("simd.tanh", F32, elementary.tanh, None),
}

# The methods that fold a vector into one number.
FOLDS = {
    "sum": OPERATORS[operator.add],
    "max": FUNCTIONS["maximum"],
    "min": FUNCTIONS["minimum"],
}
