"""The targets, and the tables that the terminal and the book both show."""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import NamedTuple

from perf.cases import ARITHMETIC
from tilebook.testing.timing import Timing
from tilebook.viz.results import Result, Results


class Targets(NamedTuple):
    """tilebook's speed over a rival's: in the mean, and in any one case."""

    mean: float | None = None
    worst: float | None = None


OVER_ONEDNN = {
    "reorder": Targets(1.25, 0.7),
    "concat": Targets(1.2, 0.7),
    "shuffle": Targets(1.2, 0.7),
    "binary": Targets(1.2, 0.7),
    "chain": Targets(2, 2),
    "eltwise": Targets(0.9, 0.9),
}
OVER_NUMPY = {
    "concat": Targets(worst=1),
    "shuffle": Targets(worst=1),
    "chain": Targets(5, 5),
}
OF_A_COPY = 0.8  # for a large reorder
LARGE = 30_000_000  # bytes read plus written
OVERHEAD = {"call": 30, "plan.run()": 5}  # times np.add, for the primitives that move

Row = Sequence[str]


class Score(NamedTuple):
    """A measured figure, and its target if it has one."""

    what: str
    value: float
    target: float | None = None
    at_most: bool = False
    case: str = ""

    @property
    def missed(self) -> bool:
        if self.target is None:
            return False
        return self.value > self.target if self.at_most else self.value < self.target

    def row(self) -> Row:
        target = verdict = ""
        if self.target is not None:
            target = f"{'≤' if self.at_most else '≥'} {self.target:g}"
            verdict = "MISSED" if self.missed else "met"
        return self.what, f"{self.value:.2f}", target, verdict, self.case


SCORE_HEADER = "figure", "measured", "target", "verdict", "case"


def primitives(results: Results) -> list[str]:
    return list(dict.fromkeys(case.primitive for case in results.cases))


def scores(results: Results, primitive: str) -> list[Score]:
    """A primitive's figures at each thread count, and the cost of calling it."""
    found = [
        score._replace(what=f"{threads} thread{'s' * (threads > 1)}: {score.what}")
        for threads in results.threads
        for score in _speeds(results.select(primitive, threads), results.peer)
    ]
    for how, most in OVERHEAD.items():
        target = None if primitive in ARITHMETIC else most
        ratio = results.overhead[f"{primitive} {how}"] / results.overhead["np.add"]
        found.append(Score(f"tiny {how}, time over np.add", ratio, target, True))
    return found


def _speeds(cases: list[Result], peer: str) -> Iterator[Score]:
    primitive = cases[0].primitive

    def mean(what: str, among: list[Result], rival: str, target: float | None) -> Score:
        value = geometric_mean(case.ratio(rival) for case in among)
        return Score(f"mean over {rival}, {len(among)} {what}", value, target)

    def worst(
        what: str, among: list[Result], rival: str, target: float | None
    ) -> Score:
        case = min(among, key=lambda case: case.ratio(rival))
        return Score(f"worst {what} {rival}", case.ratio(rival), target, case=case.name)

    if peer == "oneDNN":
        yield mean("cases", cases, peer, OVER_ONEDNN[primitive].mean)
        # A few fallbacks can carry a mean, so it has to hold without them too.
        tuned = [case for case in cases if not case.fallback]
        if 0 < len(tuned) < len(cases):
            yield mean("without fallback", tuned, peer, OVER_ONEDNN[primitive].mean)
        yield worst("over", cases, peer, OVER_ONEDNN[primitive].worst)
    if "NumPy" in cases[0].seconds:
        targets = OVER_NUMPY.get(primitive, Targets())
        yield mean("cases", cases, "NumPy", targets.mean)
        yield worst("over", cases, "NumPy", targets.worst)
    if large := [case for case in cases if case.bytes >= LARGE]:
        target = OF_A_COPY if primitive == "reorder" else None
        yield mean("large", large, "copy", None)
        yield worst("large over", large, "copy", target)


def case_header(peer: str) -> Row:
    ratios = (f"over {rival}" for rival in dict.fromkeys((peer, "NumPy", "copy")))
    return "case", "threads", "tilebook", peer, *ratios, "ours", "theirs"


def case_row(case: Result, peer: str) -> Row:
    """An asterisk marks one of oneDNN's slow fallbacks."""
    times = (repr(Timing(case.seconds[rival])) for rival in ("tilebook", peer))
    ratios = (
        f"{case.ratio(rival):.2f}" if rival in case.seconds else ""
        for rival in dict.fromkeys((peer, "NumPy", "copy"))
    )
    impls = case.impl["tilebook"], case.impl[peer] + " *" * case.fallback
    return case.name, str(case.threads), *times, *ratios, *impls


def markdown(header: Row, rows: Sequence[Row]) -> str:
    """A table whose columns line up, so that it reads as plain text too.

    >>> print(markdown(["case", "n"], [["a", "100"]]))
    | case | n   |
    | ---- | --- |
    | a    | 100 |
    """
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(
        f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines
    )
