"""Channel shuffle: a transpose inside one axis."""

from typing import Any

from numpy.typing import NDArray


def shuffle(x: NDArray[Any], groups: int, axis: int = 1) -> NDArray[Any]:
    """Interleave `groups` equal runs of channels: one from each run in turn.

    >>> import numpy as np
    >>> shuffle(np.array([[0, 1, 2, 10, 11, 12]]), groups=2)
    array([[ 0, 10,  1, 11,  2, 12]])
    """
    axis %= x.ndim
    before, channels, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    # Write the channels as a table with one group a row; read it by columns.
    table = x.reshape(*before, groups, channels // groups, *after)
    return table.swapaxes(axis, axis + 1).copy().reshape(x.shape)


def unshuffle(x: NDArray[Any], groups: int, axis: int = 1) -> NDArray[Any]:
    """Undo `shuffle`: transposing the table again is a shuffle by its other side.

    >>> import numpy as np
    >>> unshuffle(np.array([[0, 10, 1, 11, 2, 12]]), groups=2)
    array([[ 0,  1,  2, 10, 11, 12]])
    """
    return shuffle(x, max(x.shape[axis] // groups, 1), axis)  # the axis may be empty
