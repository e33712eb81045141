"""The shuffle primitive."""

from typing import Any

from tilebook.api.call import call
from tilebook.api.plan import plannable
from tilebook.api.request import Request, request_of
from tilebook.api.scales import Scales, Table
from tilebook.api.tensor import Tensor
from tilebook.api.travel import finer
from tilebook.problems.shuffle import Shuffle, describe


def _shuffled(xs: list[Tensor], problem: Shuffle, backend: Any) -> Scales | None:
    (x,), axis = xs, problem.axis

    def follow(table: Table) -> Table:
        if table.values.shape[axis] <= 1:
            return table
        values, block = finer(table, x.shape, axis, 1, backend)
        return Table(
            shuffle(values, axis, groups=problem.groups, backend=backend), block
        )

    return x._scales and x._scales.mapped(follow)


def _request(x: Any, axis: Any, groups: Any, group_size: Any, backward: Any) -> Request:
    options = axis, groups, group_size, backward
    return request_of(describe, (x,), options, travel=_shuffled)


@plannable(_request, inputs=("x",))
def shuffle(
    x: Any,
    axis: int = 1,
    *,
    groups: int | None = None,
    group_size: int | None = None,
    backward: bool = False,
    out: Any = None,
    backend: str | None = None,
) -> Tensor:
    """Cut an axis into equal groups, and take one element from each group in turn.

    Args:
        x: A Tensor or an array. The result has its type, axis order and blocks, and
            its scales, shuffled too.
        axis: The axis to shuffle; negative counts from the end.
        groups: How many groups there are, as PyTorch counts.
        group_size: How many elements a group holds, as oneDNN counts. Pass exactly
            one of the two; it must divide the axis.
        backward: Undo the shuffle that the same arguments describe.
        out: As for :func:`reorder`. It has any layout, and the type of `x` unless one
            of the two is quantized.
        backend: As for :func:`reorder`.

    >>> import numpy as np
    >>> np.asarray(shuffle(np.arange(6), axis=0, groups=2))
    array([0, 3, 1, 4, 2, 5])
    >>> np.asarray(shuffle(np.arange(6), axis=0, group_size=2))
    array([0, 2, 4, 1, 3, 5])
    """
    return call(_request(x, axis, groups, group_size, backward), out, backend)
