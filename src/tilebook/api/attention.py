"""Attention."""

from typing import Any

from numpy.typing import DTypeLike

from tilebook.api import growing
from tilebook.api.call import call, prepare
from tilebook.api.plan import plannable
from tilebook.api.request import Request, request_of
from tilebook.api.tensor import Tensor
from tilebook.core.arguments import flag, real
from tilebook.core.quant import Quant
from tilebook.problems.attention import describe


def _request(
    q: Any, k: Any, v: Any, mask: Any, causal: Any, scale: Any, dtype: Any, quant: Any
) -> Request:
    if type(mask) is bool:  # as an operand it would be a number, and hide nothing
        raise TypeError(
            f"mask={mask} is no tensor. Pass an array of booleans, or causal=True."
        )
    tensors = [q, k, v] if mask is None else [q, k, v, mask]
    scale = None if scale is None else real(scale, "scale")
    options = flag(causal, "causal"), scale, dtype
    return request_of(describe, tensors, options, (), dtype, quant)


@plannable(_request, inputs=("q", "k", "v"))
def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    mask: Any = None,
    causal: bool = False,
    scale: float | None = None,
    dtype: DTypeLike | None = None,
    quant: Quant | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Tensor:
    """``softmax(scale * q @ k.T + mask) @ v`` for each head, in f32.

    The axes are ``(..., heads, positions, features)``, and those before the heads
    broadcast. A query that sees no key gives zeros. Only the reference stores the
    matrix of scores.

    Args:
        q: The queries: a Tensor or an array, in any layout, with or without a Quant.
        k: The keys, with the features of `q`. They may have fewer heads, if that number
            divides: neighbouring heads of `q` then share one.
        v: The values. They have the shape of `k`, but may have other features.
        mask: It broadcasts against the scores, ``(..., heads, queries, keys)``.
            Booleans say which keys a query sees. Floats are added to the scores.
        causal: Hide the keys that come after a query. The *last* query lines up with
            the last key, as a cache needs. PyTorch's ``is_causal`` lines up the first.
        scale: By default ``features ** -0.5``.
        dtype: The result's. By default that of `q`, or f32 if `q` holds integers or has
            a Quant.
        quant: The result's.
        out: Where to write. It has the shape of `q`, with the features of `v`.
        backend: As for :func:`reorder`.

    >>> import numpy as np
    >>> q, k = np.zeros((2, 1), "f4"), np.zeros((3, 1), "f4")
    >>> v = np.array([[10], [20], [60]], "f4")
    >>> np.asarray(attention(q, k, v, causal=True, backend="reference"))
    array([[15.],
           [30.]], dtype=float32)
    """
    inputs, found = (q, k, v) if mask is None else (q, k, v, mask), None
    if quant is None:
        found = growing.attempt(inputs, out, (causal, scale, dtype, backend))
    if isinstance(found, Tensor):
        return found
    request = _request(q, k, v, mask, causal, scale, dtype, quant)
    if found is None:
        return call(request, out, backend)
    prepared = prepare(request, out, backend)
    growing.remember(found, prepared, inputs)
    prepared.run(())
    return prepared.result
