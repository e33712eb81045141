"""What arithmetic asks of an operand: a type that f32 carries, and a fitting shape."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tilebook.core import dtypes, views
from tilebook.core.chain import ARITHMETIC_TYPES, Chain
from tilebook.core.layout import Shape
from tilebook.core.spec import Spec, TableSpec


def check_arithmetic_type(spec: Spec, argument: str) -> None:
    name = dtypes.name(spec.dtype)
    if name not in ARITHMETIC_TYPES:
        raise TypeError(
            f"{argument} has the type {name}, but arithmetic is done in f32 and takes "
            f"{' '.join(ARITHMETIC_TYPES)}. Use one of those; "
            "tb.reorder(x, dtype='f32') converts."
        )


def result_type(operands: Iterable[Spec]) -> dtypes.DType:
    """That of the operands, or f32 if they differ or are quantized."""
    f32 = dtypes.BY_NAME["f32"]
    types = {f32 if spec.scaling else spec.dtype for spec in operands}
    return types.pop() if len(types) == 1 else f32


def check_post_ops(
    post_ops: Chain, operands: Sequence[Spec], dst: Spec, has_out: bool
) -> None:
    """Each operand must broadcast to the result, which it cannot enlarge."""
    check_arithmetic_type(dst, "out" if has_out else "dtype")
    specs, shape = iter(operands), dst.layout.shape
    for number, step in enumerate(post_ops):
        argument = f"post_ops[{number}]"
        if step.kind == "sum" and not has_out:
            raise ValueError(
                f"{argument} is a Sum, which adds what out holds, but out is None. "
                "Pass out."
            )
        if step.kind == "tensor":
            spec = next(specs)
            check_arithmetic_type(spec, f"{argument}.rhs")
            shapes = {"the result": shape, f"{argument}.rhs": spec.layout.shape}
            broadcast_shape(shapes, first_may_grow=False)


def broadcast_shape(shapes: dict[str, Shape], first_may_grow: bool = True) -> Shape:
    """The shape that two named shapes broadcast to, aligned at the right."""
    one, other = shapes.values()
    if one == other:
        return one
    rank, result = max(len(one), len(other)), []
    for axis, (a, b) in enumerate(
        zip(*(aligned(s, rank) for s in (one, other)), strict=True)
    ):
        grows = (a == 1 and b != 1) or axis < rank - len(one)
        if (a != b and 1 not in (a, b)) or (grows and not first_may_grow):
            raise ValueError(_mismatch(shapes, axis, first_may_grow))
        result.append(b if a == 1 else a)
    return tuple(result)


def aligned(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def spread_out(spec: Spec, is_own: Sequence[bool]) -> Spec:
    """The same operand and scales, with a new axis of size 1 for each False."""
    key = tuple(slice(None) if own else None for own in is_own)

    def widened(spec: Spec) -> Spec:
        return replace(spec, layout=views.subscript(spec.layout, key)[0])

    def table(old: TableSpec) -> TableSpec:
        groups = iter(old.block)
        block = tuple(next(groups) if own else None for own in is_own)
        return TableSpec(widened(old.spec), block)

    tables = tuple(map(table, spec.tables))
    scaling = spec.scaling and spec.scaling._replace(tables=tables)
    return replace(widened(spec), scaling=scaling)


def _mismatch(shapes: dict[str, Shape], axis: int, first_may_grow: bool) -> str:
    (first, one), (second, other) = shapes.items()
    rank = max(len(one), len(other))
    margin = max(map(len, shapes)) + 2
    width = max(len(str(size)) for size in one + other) + 2
    rule = "be equal, or one must be 1" if first_may_grow else "be the result's, or 1"
    lines = [f"{second} of shape {other} does not broadcast against {first}, {one}:"]
    for name, shape in shapes.items():
        sizes = "".join(f"{size:>{width}}" for size in shape)
        lines.append(f"  {name:<{margin}}{sizes:>{width * rank}}")
    lines.append(f"  {'':<{margin}}{'^':>{width * (axis + 1)}} axis {axis}")
    lines.append(f"Shapes align at the right, and on each axis the sizes must {rule}.")
    for name, vector, full in ((second, other, one), (first, one, other)):
        if len(vector) == 1 and len(full) > 2 and vector[0] == full[1]:
            channels = vector + (1,) * (len(full) - 2)
            lines.append(
                f"If {name} has one value a channel, reshape it to {channels}."
            )
    return "\n".join(lines)
