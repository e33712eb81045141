"""What a good NumPy programmer would write, on the very buffers that tilebook gets.

Each function offers several ways by name, and the race takes the fastest. Views and
index tables are made beforehand, and the inputs' padding is trusted to be zero.
"""

from collections.abc import Callable, Sequence
from math import gcd, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilebook import Layout, Tensor

Array = NDArray[Any]
Ways = dict[str, Callable[[], object]]


def digits(layout: Layout, data: Array) -> Array:
    """View a dense buffer in logical order, each axis split into its blocks."""
    assert layout.tag is not None
    order = [
        ord(letter) - ord("a") for letter in layout.tag[: len(layout.shape)].lower()
    ]
    blocks = layout.inner_blocks
    outer = [
        (axis, layout.padded_shape[axis] // prod(n for a, n in blocks if a == axis))
        for axis in order
    ]
    axes, sizes = zip(*outer, *blocks, strict=True)
    return data.reshape(sizes).transpose(np.argsort(axes, kind="stable"))


def reorder(src: Tensor, dst: Tensor) -> Ways:
    source, target = digits(src.layout, src.data), digits(dst.layout, dst.data)
    values = tuple(slice(size) for size in src.shape)
    padded = dst.layout.padded_shape
    padding = [(0, p - size) for p, size in zip(padded, dst.shape, strict=True)]

    def run() -> None:
        x = source.reshape(src.layout.padded_shape)[values]
        if dst.dtype.kind in "iu" and src.dtype != dst.dtype:
            limits = np.iinfo(dst.dtype)
            x = np.rint(x).clip(limits.min, limits.max)
        if padded != dst.shape:
            x = np.pad(x, padding)
        np.copyto(target, x.reshape(target.shape), casting="unsafe")

    return {"transpose": run}


def concat(srcs: Sequence[Tensor], dst: Tensor) -> Ways:
    """Along the channels of tensors in one layout, blocked on channels or plain."""
    sources = [digits(src.layout, src.data) for src in srcs]
    target = digits(dst.layout, dst.data)
    block = prod(size for _, size in dst.layout.inner_blocks)
    starts = np.cumsum([0, *(src.shape[1] for src in srcs[:-1])]).tolist()

    pairs = []
    for start, source in zip(starts, sources, strict=True):
        first, shift = divmod(start, block)
        count = source.shape[1]
        if not shift:
            pairs.append((target[:, first : first + count], source))
            continue
        # Each block of this input straddles two blocks of the result.
        low = target[:, first : first + count, shift:]
        high = target[:, first + 1 : first + 1 + count, :shift]
        pairs.append((low, source[:, :, : block - shift]))
        pairs.append((high, source[:, : high.shape[1], block - shift :]))

    ways: Ways = {"slices": _copies(pairs)}
    if not any(start % block for start in starts):
        ways["concatenate"] = lambda: np.concatenate(sources, axis=1, out=target)
    else:
        unit = f"V{gcd(block, *starts) * dst.dtype.itemsize}"
        wide = [[np.moveaxis(x, 2, -1).view(unit) for x in pair] for pair in pairs]
        ways["wide slices"] = _copies(wide)
    return ways


def shuffle(src: Tensor, dst: Tensor, groups: int) -> Ways:
    """Along the channels of 4-D tensors in one layout, with the batch outermost."""
    batch, channels, height, width = src.shape
    size = channels // groups
    order = np.arange(channels).reshape(groups, size).T.ravel()
    source, target = digits(src.layout, src.data), digits(dst.layout, dst.data)

    if blocks := src.layout.inner_blocks:
        ((_, block),) = blocks
        planes = [
            (target[:, to // block, to % block], source[:, c // block, c % block])
            for to, c in enumerate(order)
        ]
        if tail := channels % block:
            planes.append((target[:, -1, tail:], source[:, -1, tail:]))
        table = _table(src.layout, order)
        rows, out = src.data.reshape(batch, -1), dst.data.reshape(batch, -1)
        return {
            "channel by channel": _copies(planes),
            "take": lambda: rows.take(table, axis=1, out=out, mode="wrap"),
        }

    split = source.reshape(batch, groups, size, height, width).swapaxes(1, 2)
    by_group = [(target[:, g::groups], split[:, :, g]) for g in range(groups)]
    in_memory = np.argsort([-stride for stride in src.layout.strides]).tolist()
    x, y = source.transpose(in_memory), target.transpose(in_memory)
    axis = in_memory.index(1)
    return {
        "transpose": _copies([(target.reshape(split.shape), split)]),
        "group by group": _copies(by_group),
        "take": lambda: x.take(order, axis=axis, out=y, mode="wrap"),
    }


def _table(layout: Layout, order: Array) -> Array:
    """For each offset in one image of the result, the offset that it comes from."""
    assert layout.tag is not None
    image = Layout((1, *layout.shape[1:]), layout.tag)
    table = np.arange(image.span)
    offsets = digits(image, table).reshape(image.padded_shape)[:, : len(order)].copy()
    table[offsets] = offsets[:, order]
    return table


def _copies(pairs: Sequence[Sequence[Array]]) -> Callable[[], None]:
    def run() -> None:
        for target, source in pairs:
            target[...] = source

    return run
