"""A Quant as a tensor carries it: tables that are tensors themselves, on its device."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tilebook.core import spec
from tilebook.core.building import cached_property
from tilebook.core.granularity import Block, Spelling
from tilebook.core.quant import Quant, trusted
from tilebook.core.storage import Buffer


class Table(NamedTuple):
    values: Any  # a Tensor with one number for each block
    block: Block

    def same(self, other: "Table") -> bool:
        """Whether each element gets the same number."""
        one, two = self.values, other.values
        if one.shape != two.shape or any(
            n > 1 and a != b
            for n, a, b in zip(one.shape, self.block, other.block, strict=True)
        ):
            return False
        places = [
            (t._kind.spec, id(t._buffer.space), t._buffer.address) for t in (one, two)
        ]
        return places[0] == places[1] or np.array_equal(
            np.asarray(one, np.float64), np.asarray(two, np.float64)
        )


@dataclass(eq=False)  # never assigned to, but freezing it would slow each view
class Scales:
    tables: tuple[Table, ...]  # in the order of a Scaling's
    convention: str
    saturate: bool
    maybe_zero: bool  # False if no scale can be 0
    given: Quant | None = None  # the one that the tables were made from, unchanged
    made_for: str | None = None  # the type for which they were found
    live: bool = False  # only then is a table ever written: see family.py

    @cached_property
    def scaling(self) -> spec.Scaling:
        tables = (spec.TableSpec(x._kind.spec, block) for x, block in self.tables)
        return spec.Scaling(tuple(tables), self.convention, self.saturate)

    @cached_property
    def by_role(self) -> dict[spec.Role, Table]:
        return dict(zip(spec.roles_of(self.scaling.tables), self.tables, strict=True))

    @property
    def buffers(self) -> list[Buffer]:
        return [table.values._buffer for table in self.tables]

    @property
    def has_zero(self) -> bool:
        """Whether a scale is 0. An update may replace a 0, but never writes one."""
        return self._had_zero and (not self.live or self.snapshot().has_zero)

    @cached_property
    def _had_zero(self) -> bool:
        return self.maybe_zero and not np.asarray(self.tables[0].values, "f4").all()

    @cached_property
    def has_negative(self) -> bool:
        """Scales that were found are positive, so they need not leave a device."""
        return not self.made_for and bool((self.quant.scale.astype("f4") < 0).any())

    @property
    def quant(self) -> Quant:
        return self.snapshot()._quant

    @cached_property
    def _quant(self) -> Quant:
        if self.given is not None:
            return self.given
        offsets = self.by_role.get("offset")
        tables = self.tables[:-1] if offsets else self.tables
        values: list[Any] = [*(x.values for x in tables), np.zeros((), np.int32)]
        spellings = [Spelling(block=x.block).simplest() for x in tables] * 2
        how = self.convention, self.saturate, offsets and offsets.values
        quant = trusted(values, spellings, *how)
        quant._nonzero, quant._made_for = not self.maybe_zero, self.made_for
        return quant

    def mapped(self, change: Callable[[Table], Table]) -> "Scales":
        return self.with_tables(tuple(map(change, self.tables)))

    def with_tables(self, tables: tuple[Table, ...]) -> "Scales":
        how = self.convention, self.saturate, self.maybe_zero
        return Scales(tables, *how, None, self.made_for, self.live)

    def copy(self) -> "Scales":
        copied = self.mapped(lambda x: x._replace(values=x.values._copy()))
        return replace(copied, live=False)

    def snapshot(self) -> "Scales":
        """The present numbers, in tables that never change."""
        return self.copy() if self.live else self

    def to(self, device: str) -> "Scales":
        moved = self.mapped(lambda x: x._replace(values=x.values.to(device)))
        return replace(moved, given=self.given, live=False)

    def same(self, other: "Scales | None") -> bool:
        """For tensors of one shape. Only if they came from different Quants are the
        numbers compared, which waits for a device."""
        if other is None:
            return False
        if self is other or (self.given is not None and self.given is other.given):
            return True
        ours, theirs = self.by_role, other.by_role
        if ours.keys() != theirs.keys():
            ours, theirs = _without_zeros(ours), _without_zeros(theirs)
        return (
            self.scaling[1:] == other.scaling[1:]
            and ours.keys() == theirs.keys()
            and all(map(Table.same, ours.values(), theirs.values()))
        )


def _without_zeros(tables: dict[spec.Role, Table]) -> dict[spec.Role, Table]:
    """Zero points that were found keep their table even if all are 0."""
    return {
        role: table
        for role, table in tables.items()
        if role != "zero_point" or np.asarray(table.values, np.int32).any()
    }
