"""Tell what a reorder moves, which its own line does not say.

The other lines do: a reorder of weights ends in the shape and layout that some
primitive has for its weights.
"""

from collections.abc import Iterable

from tilebook.formats.onednn_log.operands import Operand, Shape

WEIGHTS, ACTIVATIONS, UNKNOWN = "weights", "activations", "unknown"


class Uses:
    """How the primitives that compute use each layout."""

    def __init__(self, operands: Iterable[Operand]) -> None:
        self._seen: dict[tuple[str, str, Shape | None], dict[str, str]] = {}
        for operand in operands:
            role = WEIGHTS if operand.is_weights else ACTIVATIONS
            for shape in (operand.shape, None):
                roles = self._seen.setdefault((operand.dtype, operand.tag, shape), {})
                roles[role] = roles.get(role) or operand.axes

    def role(self, src: Operand, dst: Operand) -> tuple[str, str]:
        """What a reorder moves, and the names of its axes."""
        keys: list[tuple[str, str, tuple[int, ...] | None]]
        keys = [(end.dtype, end.tag, end.shape) for end in (dst, src) if end.shape]
        # Without a shape to go by, only a blocked layout is distinctive.
        keys += [(e.dtype, e.tag, None) for e in (dst, src) if not e.tag.islower()]
        for key in keys:
            if len(roles := self._seen.get(key, {})) == 1:
                return next(iter(roles.items()))
        return UNKNOWN, ""


def change(engine: str, src: Operand, dst: Operand) -> str:
    """What a reorder is for: device, layout, type or copy."""
    if engine in ("cpu2gpu", "gpu2cpu"):
        return "device"
    if (src.tag, bool(src.strides)) != (dst.tag, bool(dst.strides)):
        return "layout"
    return "type" if src.dtype != dst.dtype else "copy"
