"""The tables of strips.cl: each operand's offset for a batch, row, column and k."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilebook.backends.opencl.product.terms import Pass
from tilebook.core.layout import Digit
from tilebook.lowering import Declined
from tilebook.lowering.product.contraction import Dim
from tilebook.problems.product import group_starts

STRIP, FILLER, ENDS_GROUP = 16, 1, 2  # as in strips.cl
FIRST_TAP_BIT, MASK_BITS = 2, 63
UNEVEN = 2  # any step but 0 and 1
SMALL_TABLES = 2**24  # bytes; larger ones must not outweigh the tensors

# A row for each operand and one for the masks, with a column for each index.
Entries: TypeAlias = NDArray[np.int64]


class Tables(NamedTuple):
    numbers: list[int]  # a Gemm and its Strips

    def blocks(self, height: int, width: int) -> int:
        batches, rows, columns = self.numbers[:3]
        return batches * -(-rows // height) * -(-columns // width)


def tables(term: Pass) -> Tables:
    form, count = term.form, len(term.operands)
    _check_size(term)
    batches = [
        _split(term, dim, dim.size, 1, (1, 1, 1), (0, 0, 0))[0] for dim in form.batch
    ]
    # A conv's groups are one more axis of the batch.
    n, k = form.columns.size, form.depth.size
    groups, columns = _split(term, form.columns, form.groups, n, (n, 0, n), (1, 0, 1))
    channels, depth = _split(term, form.depth, form.groups, k, (0, k, 0), (0, 1, 1))
    rows, taps, bit = [], [], FIRST_TAP_BIT
    for dim in form.rows:
        steps = (1, dim.stride, 0), (0, dim.dilation, 1)
        row, tap = _split(term, dim, dim.size, dim.taps, *steps, dim.before)
        bit = _mark_padding(dim, term.limit(dim), row[-1], tap[-1], bit)
        rows.append(row)
        taps.append(tap)
    batch, row = _combined([*batches, groups + channels], count), _combined(rows, count)
    row[-1] |= FILLER
    depth = _in_groups(term, _combined([*taps, depth], count))

    a, b = len(term.outputs), len(term.outputs) + len(term.a)
    sizes = [x.shape[1] for x in (batch, row, columns, depth)]
    ways = _nearer(row, depth, a), _nearer(columns, depth, b), _nearer(row, columns, 0)
    strips = np.concatenate([_strips(x) for x in (batch, row, columns, depth)], None)
    return Tables([*sizes, term.resume, *ways, *strips.tolist()])


def _check_size(term: Pass) -> None:
    form = term.form
    depth = form.depth.size
    if term.grouped:
        depth += STRIP * sum(-(-depth // reach) for reach in term.reaches)
    entries = form.columns.size + depth * prod(dim.taps for dim in form.rows)
    entries += prod(dim.size for dim in form.rows)
    entries += prod(dim.size for dim in form.batch) * form.groups
    size = 8 * entries * (len(term.operands) + 1)
    if size > max(SMALL_TABLES, sum(x.spec.bytes_touched for x in term.operands)):
        raise Declined("its tables of offsets would be larger than the tensors")


def _split(
    term: Pass,
    dim: Dim,
    outer: int,
    inner: int,
    outer_steps: tuple[int, int, int],
    inner_steps: tuple[int, int, int],
    before: int = 0,
) -> tuple[Entries, Entries]:
    """Entries for an outer index and for an inner one, where the index along `dim` is
    outer * its step + inner * its step. The steps are the result's, a's and b's."""
    roles = [0] * len(term.outputs) + [1] * len(term.a) + [2] * len(term.b)
    first, second = (np.zeros((len(roles) + 1, n), np.int64) for n in (outer, inner))
    for k, (role, digits) in enumerate(zip(roles, term.digits(dim), strict=True)):
        i = np.arange(outer) * outer_steps[role] - before * (role == 1)
        j = np.arange(inner) * inner_steps[role]
        first[k] = _offsets(digits, i)
        second[k] = _offsets(digits, i[0] + j) - first[k, 0]
        if len(digits) > 1 and outer > 1 and inner_steps[role]:
            for step, offset in zip(j, second[k], strict=True):
                if (_offsets(digits, i + step) != first[k] + offset).any():
                    raise Declined(
                        "blocks of a layout or of scales cut across taps or groups"
                    )
    return first, second


def _offsets(digits: Sequence[Digit], index: Entries) -> Entries:
    """The last digit has no limit, so an index in the padding has an offset too."""
    *inner, last = digits
    within = sum(index // d.place % d.extent * d.stride for d in inner)
    return index // last.place * last.stride + within


def _mark_padding(dim: Dim, limit: int, rows: Entries, taps: Entries, bit: int) -> int:
    """Give each tap of a padded axis a bit. Returns the next one that is free."""
    starts = np.arange(dim.size) * dim.stride - dim.before
    if not dim.before and starts[-1] + (dim.taps - 1) * dim.dilation < limit:
        return bit
    if bit + dim.taps > MASK_BITS:
        most = MASK_BITS - FIRST_TAP_BIT
        raise Declined(f"its padded axes have more than {most} taps between them")
    for tap in range(dim.taps):
        index = starts + tap * dim.dilation
        rows[(index < 0) | (index >= limit)] |= 1 << bit + tap
        taps[tap] = 1 << bit + tap
    return bit + dim.taps


def _combined(parts: Sequence[Entries], operands: int) -> Entries:
    """Several indices as one. Their masks share no bit, so those add up as well."""
    whole = np.zeros((operands + 1, 1), np.int64)
    for part in parts:
        whole = (whole[:, :, None] + part[:, None]).reshape(operands + 1, -1)
    return whole


def _in_groups(term: Pass, depth: Entries) -> Entries:
    """Fill each group of K, or else the whole of it, up to whole strips."""
    total = depth.shape[1]
    if not total:
        return depth
    starts = np.zeros(1, np.int64)
    if term.grouped:
        within = group_starts(term.a[0].spec, term.b[0].spec)
        starts = np.add.outer(np.arange(0, total, term.form.depth.size), within).ravel()
    lengths = np.diff(starts, append=total)
    filled = -(-lengths // STRIP) * STRIP
    ends = np.cumsum(filled)
    place = np.arange(ends[-1]) - np.repeat(ends - filled, filled)
    last = np.repeat(lengths - 1, filled)
    depth = depth[:, np.repeat(starts, filled) + np.minimum(place, last)]
    depth[-1, place > last] |= FILLER
    depth[-1, ends - 1] |= ENDS_GROUP
    return depth


def _nearer(one: Entries, other: Entries, operand: int) -> bool:
    """Whether the first index takes shorter steps through an operand's memory."""
    steps = (np.abs(np.diff(x[operand, :2])).min(initial=2**62) for x in (one, other))
    return bool(next(steps) <= next(steps))


def _strips(entries: Entries) -> Entries:
    filled = np.pad(entries, [(0, 0), (0, -entries.shape[1] % STRIP)], "edge")
    lanes = filled.reshape(len(entries), -1, STRIP).swapaxes(0, 1)
    steps = np.diff(lanes)
    summary = np.where((steps == steps[..., :1]).all(-1), steps[..., 0], UNEVEN)
    summary[:, -1] = np.bitwise_or.reduce(lanes[:, -1], -1)
    return np.concatenate([lanes, summary[..., None]], -1)
