"""A shortcut for attention over a cache that grows.

Each call has a new number of keys, so it would be validated and planned anew, which
takes longer than the work. But only that number and the addresses change. So a call
leaves its kernel behind, for the calls that differ from it in nothing else.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilebook import dispatch
from tilebook.api.call import Prepared
from tilebook.api.creation import share
from tilebook.api.kind import Kind
from tilebook.api.tensor import Tensor, allocate, assemble
from tilebook.backends import ForAnyKeys
from tilebook.core.storage import HostBuffer, address_of
from tilebook.problems.attention import KEY_STEP


class Reach(NamedTuple):
    """An input spans `fixed + keys * per_key` bytes, which `out` must not overlap."""

    input: int
    fixed: int
    per_key: int


class Shortcut(NamedTuple):
    run: ForAnyKeys
    result: Kind
    reaches: list[Reach]


@dataclass(slots=True)
class Slot:
    """The place of a shortcut, for all calls that differ only in their keys' number."""

    is_packed: bool  # whether k and v have no gaps, so that their strides grow too
    is_tried: bool = False  # if so, and there is no shortcut, there never will be
    shortcut: Shortcut | None = None


@dispatch.plan_cache
def _slot(is_packed: bool, *likeness: Any) -> Slot:
    """`likeness` is only the cache's key."""
    return Slot(is_packed)


def attempt(
    inputs: tuple[Any, ...], out: Any, options: tuple[Any, ...]
) -> Tensor | Slot | None:
    """Run a call by its shortcut, and return the result. If it has none yet, return the
    slot for one; or None, if it must go the long way."""
    forms: list[Any] = []  # of each input: its type and strides
    shapes: list[Any] = []
    addresses, tables = [], []
    for x in inputs:
        if type(x) is Tensor:
            kind = x._kind
            if kind.device != "cpu":
                return None
            forms.append(kind.stem)
            shapes.append(kind.shape)
            addresses.append(x._buffer.address)
            if x._scales:
                tables += [table.address for table in x._scales.buffers]
        elif type(x) is np.ndarray:
            forms.append((x.dtype, x.strides))
            shapes.append(x.shape)
            addresses.append(address_of(x))
        else:
            return None
    form: Any
    if type(out) is Tensor:
        form, target = out._kind, out._buffer.address
    elif type(out) is np.ndarray:
        form = out.dtype, out.strides, out.shape, out.flags.writeable
        target = address_of(out)
    elif out is None:
        form = None
    else:
        return None

    # Take the number of keys out of all that describes the call.
    k, v, of_k, of_v = inputs[1], inputs[2], shapes[1], shapes[2]
    if len(of_k) < 2 or of_k[:-1] != of_v[:-1] or (keys := of_k[-2]) < 2:
        return None
    shapes[1], shapes[2] = of_k[:-2], (of_k[-1], of_v[-1])
    is_packed = (
        type(k) is type(v) is np.ndarray
        and k.flags.c_contiguous
        and v.flags.c_contiguous
    )
    if is_packed:
        forms[1], forms[2] = k.dtype, v.dtype
    if len(inputs) > 3 and shapes[3][-1:] == (keys,):
        mask, shapes[3] = inputs[3], (*shapes[3][:-1], None)
        if type(mask) is np.ndarray and mask.size == keys:  # its other axes are 1
            forms[3] = mask.dtype, mask.strides[-1]
    try:
        likeness = *forms, *shapes, form, (keys - 1) // KEY_STEP
        slot: Slot = _slot(is_packed, likeness, *options)
    except TypeError:  # an option that cannot be hashed
        return None
    if slot.shortcut is None:
        return None if slot.is_tried else slot

    run, kind, reaches = slot.shortcut
    if out is None:
        out = allocate(kind)
        target = out._buffer.address
    else:
        nbytes = kind.spec.nbytes
        for which, fixed, per_key in reaches:
            if -nbytes < target - addresses[which] < fixed + keys * per_key:
                return None  # that input may have to be copied first
        if type(out) is not Tensor:
            out = assemble(kind, HostBuffer(out, target, nbytes, True))
    run(target, *addresses, *tables, keys, is_packed)
    result: Tensor = out
    return result


def remember(slot: Slot, prepared: Prepared, inputs: tuple[Any, ...]) -> None:
    """Leave a shortcut, if this call's kernel took all its operands where they lie."""
    run = getattr(prepared.recipe.kernel, "for_any_keys", None)
    if run and prepared.holds_memory:  # it made copies, which the next may not need
        return
    kinds = [x._kind for x in (prepared.result, *prepared.inputs)]
    # A Stem has no negative stride, so an array's first element is its lowest.
    is_plain = all(kind.stem and 0 not in kind.shape for kind in kinds)
    if run and is_plain and all(map(share, inputs)) and not _groups_keys(kinds[2:4]):
        keys = kinds[2].shape[-2]
        reaches = [
            _reach(which, kind, keys, slot.is_packed)
            for which, kind in enumerate(kinds[1:])
        ]
        slot.shortcut = Shortcut(run, kinds[0], reaches)
    slot.is_tried = True


def _groups_keys(k_and_v: list[Kind]) -> bool:
    """Whether a scale serves a group of keys. While the cache has only one such group,
    the kernel takes its scale for every key, which is wrong once there are more."""
    tables = (table for kind in k_and_v for table in kind.spec.tables)
    return any(table.block[-2] not in (1, None) for table in tables)


def _reach(which: int, kind: Kind, keys: int, is_packed: bool) -> Reach:
    spec, per_key = kind.spec, 0
    if which in (1, 2):  # k or v
        stride = spec.layout.strides[-2] * spec.dtype.itemsize
        per_key = spec.nbytes // keys if is_packed else stride
    elif which == 3 and kind.shape[-1:] == (keys,):
        per_key = spec.layout.strides[-1] * spec.dtype.itemsize
    return Reach(which, spec.nbytes - keys * per_key, per_key)
