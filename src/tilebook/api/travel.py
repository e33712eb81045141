"""How a table of scales follows its tensor through a view or a primitive.

Tables are tensors, so the primitives rearrange them where they lie, on a device too.
"""

from collections.abc import Sequence
from contextlib import suppress
from math import gcd
from typing import Any, get_args

import numpy as np

from tilebook.api.creation import asarray
from tilebook.api.reorder import reorder
from tilebook.api.request import Travel
from tilebook.api.scales import Scales, Table
from tilebook.api.tensor import Tensor, provided
from tilebook.core import views
from tilebook.core.granularity import Block, grid_of
from tilebook.core.layout import Layout, Shape
from tilebook.core.spec import Role
from tilebook.problems import Problem
from tilebook.problems.reduction import COMPARISONS


def sliced(table: Table, shape: Shape, key: Any) -> Table:
    """The table of `tensor[key]`."""
    picks: list[Any] = []
    block: list[int | None] = []
    axis, items = 0, views.one_item_per_axis(key, shape)
    if any(group and group > 1 for group in table.block):
        table, shape, items = _cropped(table, shape, items)
    for item in items:
        if item is None:
            picks.append(None)
            block.append(None)
            continue
        taken, group = views.indices(item, axis, shape[axis]), table.block[axis]
        if group is None or not taken:
            pick = slice(None if group is None else 0)
        elif group > 1 and taken[0] // group == taken[-1] // group:
            pick = slice(taken[0] // group, taken[0] // group + 1)
        elif taken.step == 1:
            table = finer(table, shape, axis, group := gcd(group, taken.start))
            pick = slice(taken.start // group, -(-taken.stop // group))
        else:
            table, pick, group = finer(table, shape, axis, 1), item, 1
        picks.append(pick if isinstance(item, slice) else pick.start or 0)
        block += [group] * isinstance(item, slice)
        axis += 1
    return Table(_plain(table.values)[tuple(picks)], tuple(block))


def _cropped(
    table: Table, shape: Shape, items: list[Any]
) -> tuple[Table, Shape, list[Any]]:
    """The same index into just the groups that it touches, which alone may be split."""
    picks, sizes, moved = [slice(None)] * len(shape), list(shape), list(items)
    places = (at for at, item in enumerate(items) if item is not None)
    for axis, (at, group) in enumerate(zip(places, table.block, strict=True)):
        taken = views.indices(items[at], axis, shape[axis])
        if not (group and taken):
            continue
        low, high = sorted((taken[0] // group, taken[-1] // group))
        picks[axis], first = slice(low, high + 1), low * group
        sizes[axis] = min(shape[axis], (high + 1) * group) - first
        start, stop = taken.start - first, taken.stop - first
        kept = slice(start, stop if stop >= 0 else None, taken.step)
        moved[at] = kept if isinstance(items[at], slice) else start
    return Table(_plain(table.values)[tuple(picks)], table.block), tuple(sizes), moved


def reshaped(table: Table, old: Shape, new: Shape) -> Table:
    block = _block_after_reshape(old, table.block, new)
    if block is None:
        raise ValueError(
            f"shape {new} cuts across the blocks that share a scale, which are "
            f"{table.block} in shape {old}. Reshape tb.dequantize(tensor) instead."
        )
    values, grid = table.values, grid_of(new, block)
    if not values.layout.same_memory(Layout(values.shape)):
        with suppress(ValueError):  # a view, if there is one, can be updated
            return Table(_plain(values).reshape(grid), block)
        values = reorder(values, "abx")
    return Table(values._view(Layout(grid)), block)


def _block_after_reshape(old: Shape, block: Block, new: Shape) -> Block | None:
    """Walk both shapes from the right. `runs` holds what is left of the old axes, as
    (size, group): a new axis must take a piece in which groups are evenly spaced."""
    if 0 in old:
        return tuple(None if size else 1 for size in new)
    runs: list[tuple[int, int]] = []
    for size, step in zip(old, block, strict=True):
        group = min(step or size, size)
        if runs and (group == size or (runs[-1][1] == 1 and size % group == 0)):
            outer, outer_group = runs.pop()
            size, group = outer * size, outer_group * group
        runs += [(size, group)] * (size > 1)
    found: list[int | None] = []
    for wanted in reversed(new):
        size, group = runs.pop() if wanted > 1 else (1, 1)
        if size % wanted or (size > wanted and group % wanted and wanted % group):
            return None
        found.append(None if group >= wanted else group)
        runs += [(size // wanted, max(group // wanted, 1))] * (size > wanted)
    return tuple(reversed(found))


def finer(
    table: Table, shape: Shape, axis: int, group: int, backend: str | None = None
) -> Table:
    """The same numbers, in smaller groups along one axis: each entry is repeated."""
    old, block = (
        table.block[axis],
        (*table.block[:axis], group, *table.block[axis + 1 :]),
    )
    if old == group:
        return table
    values, grid = _plain(table.values), grid_of(shape, block)
    sizes, strides = list(values.shape), list(values.layout.strides)
    if sizes[axis] == 1:
        sizes[axis], strides[axis] = grid[axis], 0
        return Table(values._view(Layout.from_strides(sizes, strides)), block)
    sizes.insert(axis + 1, (old or 1) // group)
    strides.insert(axis + 1, 0)
    repeated = values._view(Layout.from_strides(sizes, strides))
    sizes[axis] *= sizes.pop(axis + 1)
    values = reorder(repeated, "abx", backend=backend).reshape(sizes)
    return Table(values[tuple(map(slice, grid))], block)


def joined(xs: Sequence[Tensor], axis: int, concat: Any, backend: Any) -> Scales | None:
    """The scales of a concat that only moves bits; None if there are none."""
    xs = [x for x in xs if x.shape[axis]] or xs[:1]
    each = [x._scales for x in xs if x._scales]
    if len(each) < len(xs) or len({scales.scaling[1:] for scales in each}) > 1:
        return None
    tables: list[Table] = []
    for role in get_args(Role):
        if not any(role in scales.by_role for scales in each):
            continue
        parts = [
            scales.by_role.get(role) or _neutral(x, role)
            for scales, x in zip(each, xs, strict=True)
        ]
        # Zero points can be spread as finely as the scales are, and offsets must be.
        models = tables[:1] if role == "offset" else parts
        if not any(x.block[axis] for x in models) and all(
            part.same(parts[0]) for part in parts
        ):
            tables.append(Table(parts[0].values, models[0].block))
            continue
        groups = [x.block[axis] for x in models + tables[:1]]
        if not any(groups):
            return None
        block = _common_block(models, xs, axis, gcd(*filter(None, groups)))
        if block is None:
            return None
        for along, group in enumerate(block):
            for k, x in enumerate(xs if group else ()):
                parts[k] = finer(parts[k], x.shape, along, group or 1, backend)
        values = [part.values for part in parts]
        mixed = len({x.dtype for x in values}) > 1
        dtype = ("s32" if role == "zero_point" else "f32") if mixed else None
        tables.append(
            Table(
                concat(values, axis, layout="abx", dtype=dtype, backend=backend), block
            )
        )
    maybe_zero = any(scales.maybe_zero for scales in each)
    made_for = each[0].made_for if all(x.made_for for x in each) else None
    how = each[0].convention, each[0].saturate
    return Scales(tuple(tables), *how, maybe_zero, made_for=made_for)


def _common_block(
    parts: list[Table], xs: Sequence[Tensor], axis: int, group: int
) -> Block | None:
    """One block for all, if they are cut alike and no group straddles two inputs."""
    cut = [part.block for part in parts if any(part.block)]
    others = {block[:axis] + block[axis + 1 :] for block in cut}
    if len(others) > 1 or any(x.shape[axis] % group for x in xs[:-1]):
        return None
    model = cut[0] if cut else parts[0].block
    return (*model[:axis], group, *model[axis + 1 :])


def travel_of_extremes(op: str, x: Any) -> Travel | None:
    """A max or a min keeps stored numbers, if they all have one scale."""
    scales = x._scales if op in COMPARISONS and isinstance(x, Tensor) else None
    return _one_scale if scales and scales.scaling.per_tensor else None


def _one_scale(xs: list[Tensor], problem: Problem, backend: Any) -> Scales | None:
    scales, rank = xs[0]._scales, len(problem.dst.layout.shape)
    whole, grid = (None,) * rank, Layout((1,) * rank)
    if not scales or all(table.block == whole for table in scales.tables):
        return scales
    return scales.mapped(lambda table: Table(table.values._view(grid), whole))


def _neutral(x: Tensor, role: Role) -> Table:
    """Zero points or offsets that change nothing. Adding +0 would change a -0."""
    rank, zero = len(x.shape), np.float32(-0.0) if role == "offset" else np.int8(0)
    return Table(asarray(np.full((1,) * rank, zero)).to(x.device), (None,) * rank)


def _plain(values: Tensor) -> Tensor:
    return reorder(values, "abx") if values.layout.inner_blocks else values


provided.sliced_table, provided.reshaped_table = sliced, reshaped
