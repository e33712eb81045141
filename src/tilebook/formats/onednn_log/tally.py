"""Sums of calls and time, in memory that does not grow with the log."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

MAX_CASES = 8192
MAX_CHARACTERS = 1 << 22  # of all cases together: one concat can fill pages
MAX_GROUPS = 1024
_MAX_GROUP_CHARACTERS = 1024


class Case(NamedTuple):
    """The fields of an `exec` line, without its time. A forgotten field is empty."""

    engine: str = ""
    primitive: str = "other"
    implementation: str = ""
    direction: str = ""
    descriptors: str = ""
    attributes: str = ""
    auxiliary: str = ""
    problem: str = ""


@dataclass(slots=True)
class Cost:
    calls: int = 0
    ms: float = 0.0

    def add(self, calls: int, ms: float) -> None:
        self.calls += calls
        self.ms += ms


@lru_cache(maxsize=256)
def is_fallback(primitive: str, implementation: str) -> bool:
    """Whether this is oneDNN's reference code. Its optimized RNN is called ref too."""
    return primitive != "rnn" and "ref" in re.split("[:+_]", implementation)


class Cases:
    """The cost of each distinct line.

    When there are too many, the cheaper ones lose their shapes and join a group. No
    call is lost, so the sums by primitive stay exact.
    """

    def __init__(self) -> None:
        self.by_text: dict[str, Cost] = {}
        self._groups: dict[tuple[str, ...], Cost] = {}
        self._characters = 0

    def insert(self, text: str, ms: float) -> None:
        """Count the first call of a case. `text` is its fields, joined by commas."""
        self.by_text[text] = Cost(1, ms)
        self._characters += len(text)
        if len(self.by_text) > MAX_CASES or self._characters > MAX_CHARACTERS:
            self._forget_cheapest()

    def __iter__(self) -> Iterator[tuple[Case, Cost]]:
        for text, cost in self.by_text.items():
            yield Case(*text.split(",")), cost
        for fields, cost in self._groups.items():
            yield Case(*fields), cost

    @property
    def grouped(self) -> Cost:
        """The cost of the calls that lost their shapes."""
        costs = self._groups.values()
        return Cost(sum(c.calls for c in costs), math.fsum(c.ms for c in costs))

    def _forget_cheapest(self) -> None:
        table = self.by_text
        for text in sorted(table, key=lambda text: table[text].ms):
            if len(table) <= MAX_CASES // 2 and self._characters <= MAX_CHARACTERS // 2:
                break
            cost = table.pop(text)
            self._characters -= len(text)
            self._group(text).add(cost.calls, cost.ms)

    def _group(self, text: str) -> Cost:
        """The most detailed group that exists, or that there is room for."""
        groups = self._groups
        key = tuple(text.split(",", 5)[:5])
        if cost := groups.get(key):
            return cost
        if len(groups) >= MAX_GROUPS or len(text) > _MAX_GROUP_CHARACTERS:
            _, primitive, implementation, *_ = key
            key = "", primitive, "ref" if is_fallback(primitive, implementation) else ""
            if key not in groups and len(groups) >= 2 * MAX_GROUPS:
                key = ()
        return groups.setdefault(key, Cost())
