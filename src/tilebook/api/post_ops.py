"""Post-ops: steps that a primitive applies to each value before it stores it."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, TypeAlias

import numpy as np

from tilebook.core.arguments import flag, integer, real
from tilebook.core.chain import MAX_POST_OPS, OPERATIONS, Chain, Step
from tilebook.core.eltwise import ALGORITHMS


@dataclass(frozen=True)
class Eltwise:
    """A function of the value alone.

    Args:
        name: oneDNN's name for the algorithm, such as ``"relu"`` or ``"gelu_erf"``.
        alpha: Its first parameter, as in oneDNN. Swish's usual form has ``alpha=1``.
        beta: Its second.

    >>> import tilebook as tb
    >>> x = np.array([-2, 3, 9], "f4")
    >>> np.asarray(tb.reorder(x, post_ops=[Eltwise("clip", 0, 6)]))
    array([0., 3., 6.], dtype=float32)
    """

    name: str
    alpha: float = 0.0
    beta: float = 0.0

    def __post_init__(self) -> None:
        check_name(self.name, ALGORITHMS, "name")
        for argument in ("alpha", "beta"):
            object.__setattr__(self, argument, real(getattr(self, argument), argument))


@dataclass(frozen=True, eq=False)
class Binary:
    """An operation on the value and a second operand.

    Args:
        op: An operation of :func:`binary`, or ``"prelu"``, which multiplies the
            values that are not above 0.
        rhs: A Tensor, an array or a number. It broadcasts against the result, is
            read when the primitive runs, and may have a Quant of its own.

    >>> import tilebook as tb
    >>> bias = np.array([[10], [20]], "f4")
    >>> np.asarray(tb.reorder(np.ones((2, 2), "f4"), post_ops=[Binary("add", bias)]))
    array([[11., 11.],
           [21., 21.]], dtype=float32)
    """

    op: str
    rhs: Any

    def __post_init__(self) -> None:
        check_name(self.op, (*OPERATIONS, "prelu"), "op")


@dataclass(frozen=True)
class Sum:
    """Adds ``scale`` times what ``out`` held before the call.

    Args:
        scale: With 0, what ``out`` held is ignored, even if it is NaN.
        zero_point: Taken from each stored number first. It needs ``stored=True``.
        stored: Add the stored numbers, as oneDNN's sum does, and not the values that
            they stand for.

    >>> import tilebook as tb
    >>> y = np.array([10, 20], "f4")
    >>> np.asarray(tb.reorder(np.ones(2, "f4"), post_ops=[Sum(0.5)], out=y))
    array([ 6., 11.], dtype=float32)
    """

    scale: float = 1.0
    zero_point: int = 0
    stored: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", real(self.scale, "scale"))
        zero_point = integer(self.zero_point, "zero_point")
        flag(self.stored, "stored")
        if not -(2**31) <= zero_point < 2**31:
            raise ValueError(f"zero_point={zero_point} is too large. Pass an s32.")
        if zero_point and not self.stored:
            raise ValueError(
                f"zero_point={zero_point} applies to stored numbers. Pass stored=True."
            )


PostOp: TypeAlias = Eltwise | Binary | Sum


def split(post_ops: Any, tensors: list[Any], parameters: list[float]) -> Chain:
    """The steps, which choose the kernel. What they take is added to the two lists."""
    if type(post_ops) is tuple and not post_ops:  # the default, on every small call
        return ()
    if not isinstance(post_ops, list | tuple):
        raise TypeError(
            f"post_ops must be a list, not {post_ops!r}. "
            "Pass [tb.Eltwise('relu'), ...]."
        )
    if len(post_ops) > MAX_POST_OPS:
        raise ValueError(
            f"post_ops has {len(post_ops)} entries; the limit is {MAX_POST_OPS}. "
            "Split the chain over two calls."
        )
    steps = []
    for number, post_op in enumerate(post_ops):
        if isinstance(post_op, Binary):
            steps.append(operation(post_op.op, post_op.rhs, tensors, parameters))
        elif isinstance(post_op, Eltwise):
            steps.append(Step("eltwise", post_op.name))
            parameters += post_op.alpha, post_op.beta
        elif isinstance(post_op, Sum):
            steps.append(Step("sum", "stored" if post_op.stored else ""))
            parameters += post_op.scale, post_op.zero_point
        else:
            raise TypeError(
                f"post_ops[{number}] is {post_op!r}. "
                "Pass a tb.Eltwise, a tb.Binary or a tb.Sum."
            )
    return tuple(steps)


def bias_step(bias: Any, tensors: list[Any], parameters: list[float]) -> Chain:
    return () if bias is None else (operation("add", bias, tensors, parameters),)


_STEPS = {
    name: (Step("tensor", name), Step("number", name))
    for name in (*OPERATIONS, "prelu")
}


def operation(op: str, rhs: Any, tensors: list[Any], parameters: list[float]) -> Step:
    if type(rhs) in NUMBERS:
        parameters.append(real(rhs, "the operand"))
        return _STEPS[op][1]
    tensors.append(rhs)
    return _STEPS[op][0]


# np.float64 is a Python float. NumPy's other scalars are 0-d tensors of their own type.
NUMBERS = (int, float, bool, np.float64)


def check_name(name: Any, known: Iterable[str], argument: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f"{argument} must be one of {' '.join(known)}, not {name!r}.")
    if name not in known:
        typed = name.lower().removeprefix("eltwise_")
        longer = [each for each in known if each.startswith(f"{typed}_")]
        near = longer or get_close_matches(typed, known, 2)
        hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
        raise ValueError(f"{argument}={name!r} is not one of {' '.join(known)}.{hint}")
