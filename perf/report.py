"""The targets, and the tables that the terminal and the book both show."""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import NamedTuple

from perf import attention, goals, reduction_cases
from perf.cases import ARITHMETIC
from perf.goals import Goal
from tilebook.testing.timing import Timing
from tilebook.viz.results import DEVICE, Result, Results
from tilebook.viz.sizes import rate


class Targets(NamedTuple):
    """tilebook's speed over a rival's: in the mean, and in any one case."""

    mean: float | None = None
    worst: float | None = None


GOALS = goals.GOALS | reduction_cases.GOALS | attention.GOALS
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
OF_THE_LIBRARY = 0.8  # for the last step of a chapter's ladder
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


def thread_counts(results: Results, primitive: str) -> list[int]:
    return sorted({case.threads for case in results.select(primitive)})


def scores(results: Results, primitive: str) -> list[Score]:
    """A suite's figures at each thread count, and the cost of calling it."""
    if primitive == "ladders":
        what = "the chapter's speed over the library's"
        return [
            Score(what, 1 / case.ratio("chapter"), OF_THE_LIBRARY, case=case.name)
            for case in results.select(primitive)
        ]
    found = []
    for threads in thread_counts(results, primitive):
        cases = results.select(primitive, threads)
        where = f"{threads} thread{'s' * (threads > 1)}"
        where = "device" if threads == DEVICE else where
        some = _goals(cases) if primitive in GOALS else _speeds(cases, results.peer)
        found += [score._replace(what=f"{where}: {score.what}") for score in some]
    for how, most in OVERHEAD.items():
        if seconds := results.overhead.get(f"{primitive} {how}"):
            target = None if primitive in ARITHMETIC else most
            ratio = seconds / results.overhead["np.add"]
            found.append(Score(f"tiny {how}, time over np.add", ratio, target, True))
    return found


def _goals(cases: list[Result]) -> Iterator[Score]:
    """Every rival has its rows, with a target or without."""
    goals = GOALS[cases[0].primitive]
    rivals = dict.fromkeys(rival for case in cases for rival in case.rivals)
    judged = {goal.rival for goal in goals if not goal.only}
    saturates = any(case.peer_wrong for case in cases)
    for goal in *goals, *(Goal(rival) for rival in rivals if rival not in judged):
        among = [case for case in cases if goal.covers(case)]
        if not among:
            continue
        what = f"{len(among)} {goal.kind}"
        mean = geometric_mean(case.ratio(goal.rival) for case in among)
        target = goal.mean_without_vnni if saturates else None
        yield Score(f"mean over {goal.rival}, {what}", mean, target or goal.mean)
        case = min(among, key=lambda case: case.ratio(goal.rival))
        worst = case.ratio(goal.rival)
        if goal.time:
            what = f"worst time over {goal.rival}'s"
            yield Score(what, 1 / worst, goal.time, True, case.name)
        else:
            what = f"worst over {goal.rival}, {what}"
            yield Score(what, worst, goal.worst, case=case.name)
    if tried := [case for case in cases if case.peer_wrong is not None]:
        case = max(tried, key=lambda case: case.peer_wrong or 0)
        share = 100 * (case.peer_wrong or 0)
        what = "oneDNN's wrong outputs, at most, in %"
        yield Score(what, share, case=case.name if share else "")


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


def line(case: Result, width: int) -> str:
    """A case in the terminal. An asterisk marks one of oneDNN's slow fallbacks."""
    time = Timing(case.seconds["tilebook"])
    rate = (
        f"{case.gflops():6.1f} GF/s" if case.flops else f"{_gb_per_s(case):6.1f} GB/s"
    )
    ratios = "  ".join(f"{rival} {case.ratio(rival):5.2f}" for rival in case.rivals)
    threads = "" if case.threads == DEVICE else f" {case.threads}t"
    impls = " | ".join(_impls(case))
    return f"{case.name:{width}}{threads} {time!r:>8} {rate}  {ratios}  {impls}"


def every_case(results: Results, primitive: str) -> str:
    """A suite as a table. The peak is that of f32, so int8 may pass it."""
    cases = results.select(primitive)
    rivals = dict.fromkeys(rival for case in cases for rival in case.rivals)
    main = results.rival(primitive)

    def cells(case: Result) -> Iterator[tuple[str, str]]:
        yield "case", case.name
        if case.threads != DEVICE:
            yield "threads", str(case.threads)
        for who in "tilebook", main:
            yield who, repr(Timing(case.seconds[who])) if who in case.seconds else ""
        if case.flops:
            yield "GFLOP/s", f"{case.gflops():.1f}"
        if case.flops and case.threads != DEVICE and results.peak_gflops:
            peak = results.peak_gflops * case.threads
            yield "of peak", f"{case.gflops() / peak:.0%}"
        for rival in rivals:
            ratio = f"{case.ratio(rival):.2f}" if rival in case.seconds else ""
            yield f"over {rival}", ratio
        if any(other.peer_wrong for other in cases):
            yield "oneDNN wrong", f"{case.peer_wrong or 0:.1%}"
        yield from zip(("ours", "theirs"), _impls(case), strict=True)

    rows = [dict(cells(case)) for case in cases]
    return markdown(list(rows[0]), [list(row.values()) for row in rows])


def by_size(cases: list[Result]) -> str:
    """One primitive's cases of `sizes` as a table of rates."""
    entrants = dict.fromkeys(who for case in cases for who in case.seconds)

    def cell(case: Result, who: str) -> str:
        if who not in case.seconds:
            return ""
        marks = " *" * (case.fallback and who == "oneDNN")
        marks += " (stalled)" * ("stalled" in case.impl[who])
        return f"{rate(case, who):.{1 if rate(case, who) >= 1 else 2}f}{marks}"

    rows = [
        [c.name.partition(" ")[2], str(c.threads), *(cell(c, x) for x in entrants)]
        for c in cases
    ]
    names = ("Numba" if who == "tilebook" else who for who in entrants)
    return markdown(["case", "threads", *names], rows)


def _gb_per_s(case: Result) -> float:
    return Timing(case.seconds["tilebook"], case.bytes).gb_per_s


def _impls(case: Result) -> tuple[str, str]:
    return case.impl["tilebook"], case.impl[case.rivals[0]] + " *" * case.fallback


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
