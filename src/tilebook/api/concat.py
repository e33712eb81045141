"""The concat primitive."""

from collections.abc import Iterable, Sized
from itertools import islice
from typing import Any

from numpy.typing import DTypeLike

from tilebook.api.call import call
from tilebook.api.creation import is_array
from tilebook.api.plan import plannable
from tilebook.api.request import Request, request_of
from tilebook.api.scales import Scales
from tilebook.api.tensor import Tensor
from tilebook.api.travel import joined
from tilebook.core.layout import Layout
from tilebook.core.quant import Quant
from tilebook.problems.concat import Concat, describe

MAX_INPUTS = 2**14


def _joined(xs: list[Tensor], problem: Concat, backend: Any) -> Scales | None:
    return joined(xs, problem.axis, concat, backend)


def _listed(xs: Any) -> list[Any]:
    if is_array(xs) or not isinstance(xs, Iterable):
        raise TypeError(
            f"xs must be a list of tensors, not a {type(xs).__name__}. Pass [a, b]."
        )
    inputs = [*islice(xs, MAX_INPUTS + 1)]
    if len(inputs) > MAX_INPUTS:
        count = f"{len(xs):,}" if isinstance(xs, Sized) else "too many"
        raise ValueError(
            f"xs has {count} tensors; the limit is {MAX_INPUTS:,}. Join them in parts, "
            "each into its own slice of out."
        )
    return inputs


def _request(xs: Any, axis: Any, layout: Any, dtype: Any, quant: Any) -> Request:
    # On small tensors, _listed would take a fifth of the call.
    inputs = [*xs] if type(xs) is list and len(xs) <= MAX_INPUTS else _listed(xs)
    travel = _joined if dtype is None and quant is None else None
    return request_of(describe, inputs, (axis, layout, dtype), (), dtype, quant, travel)


@plannable(_request, inputs=("xs",))
def concat(
    xs: Iterable[Any],
    axis: int = 0,
    *,
    layout: Layout | str | None = None,
    dtype: DTypeLike | None = None,
    quant: Quant | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Tensor:
    """Join tensors along an axis.

    The inputs may differ in layout, and some may be empty. If they lie alike, the
    implementation ``simple`` copies whole runs; otherwise :func:`plan` says why not.

    Quantized inputs keep their stored numbers if they share one Quant, or if their
    scales run along `axis` and can be joined. Otherwise pass `dtype` or `quant`.

    Args:
        xs: One to 16,384 Tensors or arrays, whose shapes differ only along `axis`.
        axis: The axis to join along; negative counts from the end.
        layout: A Layout or a tag. By default, and for ``"any"``, oneDNN's choice:
            that of the first blocked input, if every input starts on a whole block;
            else that of the first plain one that is not empty and whose `axis` is
            not of size 1; else row-major.
        dtype: The result's type. Needed if the inputs' types differ.
        quant: The result's Quant. Values are requantized to it in the same pass.
        out: As for :func:`reorder`.
        backend: As for :func:`reorder`.

    >>> import numpy as np
    >>> np.asarray(concat([np.array([[1], [2]]), np.array([[3, 4], [5, 6]])], axis=1))
    array([[1, 3, 4],
           [2, 5, 6]])
    """
    return call(_request(xs, axis, layout, dtype, quant), out, backend)
