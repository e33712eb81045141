"""What an operation computes, as expressions of OpenCL C."""

from typing import NamedTuple

from tilebook.problems.reduction import Reduction


class Fold(NamedTuple):
    """A way to make one number of many."""

    start: str  # it changes no result
    combine: str  # of `a` and `b`


SUM = Fold("0", "a + b")
# It may skip a NaN, which suits a softmax: that row's sum will be NaN anyway.
LARGEST_NUMBER = Fold("-INFINITY", "a > b ? a : b")
_OF_FLOATS = {
    "mul": Fold("1", "a * b"),
    # Equal numbers differ in their bits only if they are 0 and -0.
    "max": Fold(
        "-INFINITY", "a == b ? AS(float, AS(uint, a) & AS(uint, b)) : binary_max(a, b)"
    ),
    "min": Fold(
        "INFINITY", "a == b ? AS(float, AS(uint, a) | AS(uint, b)) : binary_min(a, b)"
    ),
}
_OF_INTEGERS = {
    "sum": Fold("0", "AS(int, AS(uint, a) + AS(uint, b))"),  # only unsigned sums wrap
    "max": Fold("INT_MIN", "max(a, b)"),
    "min": Fold("INT_MAX", "min(a, b)"),
}


def fold_of(problem: Reduction) -> Fold:
    return (_OF_INTEGERS if problem.integer else _OF_FLOATS).get(problem.op, SUM)


class Statistic(NamedTuple):
    """One number for each row: a term for each element, folded and then finished."""

    name: str  # as a plan shows it
    fold: Fold
    term: str = "v"  # of the element `v`, the row's first statistic `centre`, and `p`
    finish: str = "total"  # of `total`, the `divisor` of a mean, `eps` and `p`


class Formula(NamedTuple):
    statistics: tuple[Statistic, ...]
    # What each element becomes, of `v`, `centre` and the `last` statistic. Without it
    # a row has one result, which is that statistic.
    element: str = ""
    integer: bool = False  # whether values are s32, and not f32
    eps: float = 0
    p: float = 1

    def definitions(self) -> list[str]:
        """What totals.cl asks for."""
        each = self.statistics
        pieces = {
            "START": [x.fold.start for x in each],
            "COMBINE": [x.fold.combine for x in each],
            "TERM": [x.term for x in each],
            "FINISH": [x.finish for x in each],
        }
        return [
            f"NUMBER {'int' if self.integer else 'float'}",
            f"STATISTICS {len(each)}",
            f"MAPS {bool(self.element):d}",
            f"ELEMENT ({self.element or 'last'})",
            f"IN_PAIRS(s) {_choice([f'{x.fold == SUM:d}' for x in each], 'int')}",
            *(f"{name}(s) {_choice(x, 'totals')}" for name, x in pieces.items()),
        ]


def _choice(expressions: list[str], c_type: str) -> str:
    """The expression of statistic number `s`."""
    *others, last = (f"({c_type})({x})" for x in expressions)
    return f"({''.join(f's == {s} ? {x} : ' for s, x in enumerate(others))}{last})"
