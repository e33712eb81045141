"""Each distinct call of a log, with what its line and the other lines say about it."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from tilebook.formats.onednn_log import kernels
from tilebook.formats.onednn_log.operands import Operand, operands
from tilebook.formats.onednn_log.reader import Log
from tilebook.formats.onednn_log.reorders import UNKNOWN, Uses, change
from tilebook.formats.onednn_log.tally import Case, Cost


class Call(NamedTuple):
    case: Case
    cost: Cost
    operands: list[Operand]
    moves: str = UNKNOWN  # for a reorder: weights or activations

    @property
    def grade(self) -> str:
        return kernels.grade(self.case.primitive, self.case.implementation)

    @property
    def runner(self) -> str:
        return kernels.runner(self.case.engine, self.case.implementation)

    @property
    def change(self) -> str | None:
        """What a reorder is for. None for any other call."""
        if self.case.primitive != "reorder" or len(self.operands) != 2:
            return None
        return change(self.case.engine, *self.operands)

    @property
    def uses_weights(self) -> bool:
        return any(operand.is_weights for operand in self.operands)

    @property
    def most_padded(self) -> Operand | None:
        """The one operand that stands for the call, so that its time counts once."""
        padded = [operand for operand in self.operands if operand.zeros]
        return max(padded, key=lambda operand: operand.zeros, default=None)

    def operand(self, name: str) -> Operand | None:
        return next((o for o in self.operands if o.name == name), None)


def distinct_calls(log: Log) -> list[Call]:
    """Dearest first."""
    calls = [Call(case, cost, operands(case)) for case, cost in log.cases]
    calls.sort(key=lambda call: -call.cost.ms)
    uses = Uses(o for c in calls if c.case.primitive != "reorder" for o in c.operands)
    for i, call in enumerate(calls):
        if call.change:
            moves, axes = uses.role(*call.operands)
            named = [operand._replace(axes=axes) for operand in call.operands]
            calls[i] = call._replace(operands=named, moves=moves)
    return calls


def warm_ms(calls: Iterable[Call]) -> float:
    return math.fsum(call.cost.warm_ms for call in calls)
