"""Sums of calls and time, in memory that does not grow with the log."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tilebook.formats.onednn_log import kernels

MAX_CASES = 8192
MAX_CHARACTERS = 1 << 22  # of all cases together: one concat can fill pages
MAX_GROUPS = 1024
MAX_QUOTE = 300
_MAX_GROUP_CHARACTERS = 1024
_SLOW_START = 2  # times the mean of the later calls; less may be noise
# An engine is cpu, gpu, cpu2gpu, or one of several: gpu:2.
_NAMES = re.compile(r"\w{1,16}(?::\d{1,4})?,\w{1,64},[^,]{0,256},\w{0,32},", re.ASCII)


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


def is_case(text: str) -> bool:
    return text.count(",") == len(Case._fields) - 1 and _NAMES.match(text) is not None


@dataclass(slots=True)
class Cost:
    calls: int = 0
    ms: float = 0.0
    startup_ms: float = 0.0  # of that time, what first calls took beyond later ones

    @property
    def warm_ms(self) -> float:
        return self.ms - self.startup_ms

    def add(self, calls: int, ms: float, startup_ms: float = 0.0) -> None:
        self.calls += calls
        self.ms += ms
        self.startup_ms += startup_ms


def added(costs: Iterable[Cost]) -> Cost:
    total = Cost()
    for cost in costs:
        total.add(cost.calls, cost.ms, cost.startup_ms)
    return total


@dataclass(slots=True)
class _Times:
    """The calls of one case. The first also maps memory and fills caches."""

    first_ms: float
    later_calls: int = 0
    later_ms: float = 0.0

    @property
    def cost(self) -> Cost:
        first = self.first_ms
        usual = self.later_ms / self.later_calls if self.later_calls else first
        startup = first - usual if first > _SLOW_START * usual else 0.0
        return Cost(1 + self.later_calls, first + self.later_ms, startup)


class Cases:
    """The cost of each distinct line.

    When there are too many, the cheaper ones lose their shapes and join a group. No
    call is lost, so the sums by primitive stay exact.
    """

    def __init__(self) -> None:
        self.by_text: dict[str, _Times] = {}
        self._groups: dict[tuple[str, ...], Cost] = {}
        self._characters = 0

    def add(self, text: str, ms: float) -> None:
        """Count a call. `text` is the fields of its case, joined by commas."""
        if times := self.by_text.get(text):
            times.later_calls += 1
            times.later_ms += ms
            return
        self.by_text[text] = _Times(ms)
        self._characters += len(text)
        if len(self.by_text) > MAX_CASES or self._characters > MAX_CHARACTERS:
            self._forget_cheapest()

    def __iter__(self) -> Iterator[tuple[Case, Cost]]:
        for text, times in self.by_text.items():
            yield Case(*text.split(",")), times.cost
        for fields, cost in self._groups.items():
            yield Case(*fields), cost

    @property
    def grouped(self) -> Cost:
        """The cost of the calls that lost their shapes."""
        return added(self._groups.values())

    def _forget_cheapest(self) -> None:
        table = self.by_text
        for text in sorted(table, key=lambda text: table[text].cost.ms):
            if len(table) <= MAX_CASES // 2 and self._characters <= MAX_CHARACTERS // 2:
                break
            cost = table.pop(text).cost
            self._characters -= len(text)
            self._group(text).add(cost.calls, cost.ms, cost.startup_ms)

    def _group(self, text: str) -> Cost:
        """The most detailed group that exists, or that there is room for."""
        groups = self._groups
        key = tuple(text.split(",", 5)[:5])
        if cost := groups.get(key):
            return cost
        if len(groups) >= MAX_GROUPS or len(text) > _MAX_GROUP_CHARACTERS:
            _, primitive, implementation, *_ = key
            grade = kernels.grade(primitive, implementation)
            key = "", primitive, "" if grade == kernels.TUNED else grade
            if key not in groups and len(groups) >= 2 * MAX_GROUPS:
                key = ()
        return groups.setdefault(key, Cost())
