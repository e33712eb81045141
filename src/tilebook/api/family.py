"""A quantized tensor and its views, which must all see an update of their scales.

Tables of scales are shared freely: with a Quant, and with other tensors that were made
from it. So before its first update, a family *moves* to copies of its own. Those are
*live*: they change in place, and whoever wants to keep their numbers takes a snapshot.
A view's tables are mostly views of its parent's, and then see each update unaided.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from tilebook.api.scales import Scales, Table
from tilebook.core import building

_births = count()  # a view's number is above that of its parent


class _Moves:
    """Plans know tables by their addresses, and look again when this count changes."""

    count = 0


moves = _Moves()


@dataclass(slots=True)
class Family:
    # Views that must be given new tables when the family moves, by order of birth.
    views: "WeakValueDictionary[int, Any]" = field(default_factory=WeakValueDictionary)
    # Views whose tables had to be rearranged. Each update makes theirs again.
    copiers: "WeakValueDictionary[int, Any] | None" = None
    # A call in another thread may still be reading the tables from before the move.
    retired: list[Scales] = field(default_factory=list)


class Kin(NamedTuple):
    """A Tensor's place in its family. The one that is no view has only `family`."""

    family: Family
    parent: Any = None
    follow: Callable[[Table], Table] | None = None  # from the parent's table to its own
    key: Any = ...  # its index into the parent
    copies: bool = False  # whether `follow` makes a copy


def family_of(tensor: Any) -> Family:
    if tensor._kin is None:
        with building.lock:
            tensor._kin = tensor._kin or Kin(Family())
    kin: Kin = tensor._kin
    return kin.family


def adopt(view: Any, parent: Any, scales: Scales, follow: Any, key: Any) -> None:
    """Enter a new view, whose tables were made from the parent's `scales`."""
    family = family_of(parent)
    pairs = zip(scales.tables, view._scales.tables, strict=True)
    copies = not all(_same_memory(old, new) for old, new in pairs)
    view._kin = Kin(family, parent, follow, key, copies)
    if scales.live and not copies:
        return
    with building.lock:
        number = next(_births)
        family.views[number] = view
        if copies:
            family.copiers = family.copiers or WeakValueDictionary()
            family.copiers[number] = view
        if parent._scales is not scales:  # another thread has just moved them
            view._scales = parent._scales.mapped(follow)


def make_live(tensor: Any) -> None:
    """Move a tensor's family to tables of its own, unless it has them. Their numbers
    and their layouts stay as they are."""
    if tensor._scales.live:
        return
    with building.uninterrupted():
        family, first = family_of(tensor), tensor
        while first._kin.parent is not None:
            first = first._kin.parent
        if first._scales.live:
            return
        # All are made before any is put in place, since making one can fail.
        moved = [(first, replace(first._scales.copy(), live=True))]
        new = {id(first): moved[0][1]}
        for view in _alive(family.views):
            new[id(view)] = new[id(view._kin.parent)].mapped(view._kin.follow)
            moved.append((view, new[id(view)]))
        for member, scales in moved:
            family.retired.append(member._scales)
            member._scales = scales
            # Remembered calls know the old tables' addresses, and must not match again.
            member._stamp, member._last_write = object(), ((), None)
        moves.count += 1


def refresh(family: Family) -> None:
    """After an update, bring the copied tables up to date where they lie."""
    with building.lock:
        for view in _alive(family.copiers):
            fresh = view._kin.parent._scales.mapped(view._kin.follow)
            for own, table in zip(view._scales.tables, fresh.tables, strict=True):
                if not _same_memory(own, table):
                    own.values._overwrite(table.values)


def _alive(views: Any) -> list[Any]:
    members = (reference() for reference in views.valuerefs())
    return [view for view in members if view is not None]


def _same_memory(one: Table, other: Table) -> bool:
    a, b = one.values._buffer, other.values._buffer
    return bool(a.owner is b.owner if a.space is None else a.space is b.space)
