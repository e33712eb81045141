"""Broadcast strategies: oneDNN's names for the axes along which an operand varies."""

from collections.abc import Collection, Sequence


def classify_broadcast(
    dst_shape: Sequence[int],
    dst_strides: Sequence[int],
    rhs_shape: Sequence[int],
    blocked: bool = False,
    supported: Collection[str] | None = None,
) -> str:
    """Name the first supported strategy that fits. Strides count elements.

    >>> classify_broadcast((2, 3, 4), (12, 4, 1), rhs_shape=(3, 1))
    'per_oc_spatial'
    >>> classify_broadcast((2, 3, 4), (12, 1, 3), rhs_shape=(3, 1))
    'per_oc'
    """
    n = len(dst_shape)
    rhs = [1] * (n - len(rhs_shape)) + list(rhs_shape)
    if len(rhs) > n or any(rhs[d] not in (1, dst_shape[d]) for d in range(n)):
        return "unsupported"
    varying = {d for d in range(n) if rhs[d] != 1}
    long = {d for d in range(n) if dst_shape[d] != 1}
    channel = {1} if n > 1 else set()
    first, second, third = [*dst_strides, 0, 0, 0][:3]
    planar = first >= second and (second >= third if n > 2 else second != 1)
    fits = {
        "scalar": not varying,
        "no_broadcast": varying == long,
        "per_mb_w": varying == {0, n - 1},
        "per_oc_spatial": varying == channel and planar and not blocked,
        "per_oc": varying == channel,
        "per_w": varying == {n - 1},
        "per_mb_spatial": varying == long - {1},
        "per_mb": varying == {0} and not blocked,
        "batch": varying == long - {0} and not blocked,
        "spatial": varying == {0} | channel and not blocked,
        "per_oc_d": varying == long & {1, 2} and n == 4,
        "shared_axes": True,
    }
    allowed = set(fits if supported is None else supported)
    if "per_oc_spatial" in allowed:  # oneDNN falls back to per_oc without asking
        allowed.add("per_oc")
    return next((s for s in fits if fits[s] and s in allowed), "unsupported")
