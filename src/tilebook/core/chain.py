"""Post-ops as a kernel sees them: what each does, without its operand's values."""

from typing import Literal, NamedTuple, TypeAlias

MAX_POST_OPS = 32
OPERATIONS = (
    *("add", "sub", "mul", "div", "min", "max"),
    *("ge", "gt", "le", "lt", "eq", "ne"),
)
ARITHMETIC_TYPES = (
    *("f32", "f16", "bf16", "f8_e4m3", "f8_e5m2", "f4_e2m1"),
    *("s32", "s8", "u8", "s4", "u4"),
)


class Step(NamedTuple):
    """One operation on the running value v. The steps of a chain take their tensors
    from the call's inputs, and their numbers from its parameters, in order.

    tensor   v = name(v, the next input)
    number   v = name(v, the next parameter)
    eltwise  v = name(v, alpha, beta), with the next two parameters
    sum      v += scale * (old - zero_point), likewise; old is the value that the result
             held, or the number if the name is "stored"
    partial  v += beta * the next input, with the next parameter
    """

    kind: Literal["tensor", "number", "eltwise", "sum", "partial"]
    name: str = ""
    swapped: bool = False  # a number is the left operand

    @property
    def parameters(self) -> int:
        return {"tensor": 0, "number": 1, "partial": 1}.get(self.kind, 2)


Chain: TypeAlias = tuple[Step, ...]
