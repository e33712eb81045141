"""oneDNN's names for the ways an operand is broadcast, and why it picks each.

A strategy chooses a kernel; it never changes a result.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from itertools import islice
from typing import Any, NamedTuple

from tilebook.core.arguments import integers
from tilebook.core.layout import Layout, Shape

_MAX_NAMES = 1024  # so that an endless iterator is not followed


class Strategy(StrEnum):
    """The twelve strategies, in the order they are tried, and then "unsupported"."""

    SCALAR = auto()
    NO_BROADCAST = auto()
    PER_MB_W = auto()
    PER_OC = auto()
    PER_OC_SPATIAL = auto()
    PER_W = auto()
    PER_MB_SPATIAL = auto()
    PER_MB = auto()
    BATCH = auto()
    SPATIAL = auto()
    PER_OC_D = auto()
    SHARED_AXES = auto()
    UNSUPPORTED = auto()

    def __repr__(self) -> str:
        return repr(self.value)


class Rule(NamedTuple):
    """One strategy that was tried."""

    strategy: Strategy
    matched: bool
    reason: str


@dataclass(frozen=True, repr=False)
class BroadcastExplanation:
    """A strategy, and the steps that led to it."""

    strategy: Strategy
    """The answer."""
    mask: int
    """Bit ``d`` is set if the operand has size 1 along axis ``d``, and so is shared."""
    rules: tuple[Rule, ...]
    """The strategies tried, in order. Only the last one matched."""

    def __repr__(self) -> str:
        width = max(len(rule.strategy) for rule in self.rules)
        lines = (
            f"  {'yes' if matched else 'no':3} {strategy:{width}}  {reason}"
            for strategy, matched, reason in self.rules
        )
        return "\n".join([f"{self.strategy}, mask {self.mask:#b}", *lines])


def classify_broadcast(
    dst_layout: Layout, rhs_shape: Sequence[int], supported: Iterable[str] | None = None
) -> Strategy:
    """The strategy that oneDNN picks to broadcast an operand over a destination.

    Args:
        dst_layout: The destination's layout.
        rhs_shape: The operand's shape. A shorter one is aligned at the right.
        supported: The strategies to choose from; all twelve by default.

    Returns:
        The first supported strategy that fits. It is ``"unsupported"`` if there is
        none, or if the operand does not broadcast to the destination's shape.

    >>> classify_broadcast(Layout((2, 16, 5, 4), "nhwc"), (16, 1, 1))
    'per_oc'
    >>> classify_broadcast(Layout((2, 16, 5, 4), "nchw"), (16, 1, 1))
    'per_oc_spatial'
    >>> classify_broadcast(Layout((2, 16, 5, 4)), (16, 1, 1), supported=["scalar"])
    'unsupported'
    """
    return explain_broadcast(dst_layout, rhs_shape, supported).strategy


def explain_broadcast(
    dst_layout: Layout, rhs_shape: Sequence[int], supported: Iterable[str] | None = None
) -> BroadcastExplanation:
    """Like `classify_broadcast`, with the mask and each rule that matched or failed.

    >>> explain_broadcast(Layout((2, 16, 5, 4), "nchw"), (2, 1, 1, 4))
    per_mb_w, mask 0b110
      no  scalar        needs it to vary along no axis, not axes 0, 3
      no  no_broadcast  needs it to vary along axes 0, 1, 2, 3, not axes 0, 3
      yes per_mb_w      the operand varies along axes 0, 3
    """
    if not isinstance(dst_layout, Layout):
        raise TypeError(
            f"dst_layout must be a Layout, not {dst_layout!r}. "
            "Pass tensor.layout, or tb.Layout(shape, tag)."
        )
    dst, rhs = dst_layout.shape, _checked_rhs(rhs_shape)
    allowed = _checked_strategies(supported)
    rhs = (1,) * (len(dst) - len(rhs)) + rhs
    mask = sum(1 << axis for axis, size in enumerate(rhs) if size == 1)
    rules = []
    failure = _mismatch(dst, rhs)
    if not failure:
        varying = {axis for axis, size in enumerate(rhs) if size != 1}
        for rule in _try_each(dst_layout, varying, allowed):
            rules.append(rule)
            if rule.matched:
                return BroadcastExplanation(rule.strategy, mask, tuple(rules))
    last = Rule(Strategy.UNSUPPORTED, True, failure or "no supported strategy fits")
    return BroadcastExplanation(last.strategy, mask, (*rules, last))


def _try_each(dst: Layout, varying: set[int], allowed: set[Strategy]) -> Iterator[Rule]:
    rank = len(dst.shape)
    long = {axis for axis, size in enumerate(dst.shape) if size != 1}
    blocked = "needs a destination without blocks" if dst.inner_blocks else ""

    def attempt(strategy: Strategy, axes: set[int], obstacle: str = "") -> Rule:
        if not obstacle and axes != varying:
            obstacle = f"needs it to vary along {_axes(axes)}, not {_axes(varying)}"
        if not obstacle and strategy not in allowed:
            obstacle = "is not among the supported strategies"
        reason = obstacle or f"the operand varies along {_axes(varying)}"
        return Rule(strategy, not obstacle, reason)

    yield attempt(Strategy.SCALAR, set())
    yield attempt(Strategy.NO_BROADCAST, long)
    yield attempt(Strategy.PER_MB_W, {0, max(rank - 1, 0)})
    # Below two axes there are no channels, and oneDNN lets a single value pass.
    channels = {1} if rank > 1 else set()
    if varying == channels and allowed & {Strategy.PER_OC, Strategy.PER_OC_SPATIAL}:
        yield from _per_channel(dst, allowed)
    yield attempt(Strategy.PER_OC, channels)
    yield attempt(Strategy.PER_OC_SPATIAL, channels)
    yield attempt(Strategy.PER_W, {max(rank - 1, 0)})
    yield attempt(Strategy.PER_MB_SPATIAL, long - {1})
    yield attempt(Strategy.PER_MB, {0}, blocked)
    yield attempt(Strategy.BATCH, long - {0}, blocked)
    yield attempt(Strategy.SPATIAL, {0} | channels, blocked)
    yield attempt(Strategy.PER_OC_D, long & {1, 2}, "" if rank == 4 else "needs 4 axes")
    yield attempt(Strategy.SHARED_AXES, varying)


def _per_channel(dst: Layout, allowed: set[Strategy]) -> Iterator[Rule]:
    """One value a channel has two strategies, and the strides decide between them."""
    batch, channel, row = (*dst.strides, 0, 0, 0)[:3]
    outside = channel >= row if len(dst.shape) > 2 else channel != 1
    planar = not dst.inner_blocks and batch >= channel and outside
    reason = "one value a channel, and "
    if planar and Strategy.PER_OC_SPATIAL in allowed:
        reason += "each channel is a plane of its own in memory"
        obstacle = "leaves channels that are planes in memory to per_oc_spatial"
        yield Rule(Strategy.PER_OC, False, obstacle)
        yield Rule(Strategy.PER_OC_SPATIAL, True, reason)
        return
    if planar:
        reason += "per_oc_spatial is not supported"
    else:
        reason += "memory does not run batch first, then whole channels"
    if Strategy.PER_OC not in allowed:
        reason += "; oneDNN takes support for per_oc_spatial to include per_oc"
    yield Rule(Strategy.PER_OC, True, reason)


def _mismatch(dst: Shape, rhs: Shape) -> str:
    if len(rhs) > len(dst):
        return f"the operand has {len(rhs)} axes, and the destination only {len(dst)}"
    for axis, (wanted, size) in enumerate(zip(dst, rhs, strict=True)):
        if size not in (1, wanted):
            return f"axis {axis} has size {size} in the operand, but {wanted} in {dst}"
    return ""


def _axes(axes: set[int]) -> str:
    if not axes:
        return "no axis"
    return ("axes " if len(axes) > 1 else "axis ") + ", ".join(map(str, sorted(axes)))


def _checked_rhs(shape: Any) -> Shape:
    sizes = integers(shape, "rhs_shape")
    if any(size < 0 for size in sizes):
        raise ValueError(f"rhs_shape {sizes} has a negative size. Sizes are 0 or more.")
    return sizes


def _checked_strategies(supported: Any) -> set[Strategy]:
    known = [strategy for strategy in Strategy if strategy != Strategy.UNSUPPORTED]
    if supported is None:
        return set(known)
    if isinstance(supported, str) or not isinstance(supported, Iterable):
        raise TypeError(
            "supported must be a collection of strategies, such as "
            f"['scalar', 'per_oc'], not {supported!r}."
        )
    names = list(islice(supported, _MAX_NAMES + 1))
    if len(names) > _MAX_NAMES:
        raise ValueError(f"supported has over {_MAX_NAMES} names. Pass each one once.")
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise (ValueError if isinstance(name, str) else TypeError)(
                f"supported holds {name!r}, which is not a strategy. "
                f"Choose from {', '.join(known)}."
            )
    return set(map(Strategy, names))
