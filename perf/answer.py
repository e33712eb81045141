"""What a record says, in words: for the performance page, and for the README."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from perf.report import markdown, thread_counts
from tilebook.viz import load_results
from tilebook.viz.results import Result, Results

README = Path(__file__).parents[1] / "README.md"
RESULTS = Path(__file__).parent / "results"
LEVEL = 0.05  # a mean this near to 1 is a tie: two runs differ by about as much
TITLES = {
    "reorder": "reorder",
    "concat": "concat",
    "shuffle": "shuffle",
    "binary": "broadcast add",
    "chain": "a fused chain",
    "eltwise": "activations",
    "quantize": "quantize",
    "matmul": "f32 matmul",
    "matmul_packed": "f32 matmul with packed weights",
    "matmul_int8": "int8 matmul",
    "matmul_bf16": "bf16 matmul",
    "conv": "f32 conv",
    "conv_int8": "int8 conv",
    "conv_bf16": "bf16 conv",
    "reduce": "reduce",
    "softmax": "softmax",
    "norm": "the norms",
    "pool": "pool",
    "matmul_int4": "matmul with narrow weights",
    "matmul_grouped": "matmul of grouped bytes",
    "attention": "f32 attention",
    "attention_bf16": "bf16 attention",
}
_SPEED = re.compile(r"(?s)(?<=<!-- written by make perf -->\n).*?(?=<!-- end -->)")


class Standing(NamedTuple):
    """A suite against its rival. A fallback of oneDNN counts only if it wins, and
    never in a mean."""

    title: str
    rival: str
    means: list[float]  # for each thread count
    cases: list[Result]

    @property
    def lost(self) -> int:
        return sum(case.ratio(self.rival) < 1 for case in self.cases)

    @property
    def worst(self) -> Result:
        return min(self.cases, key=lambda case: case.ratio(self.rival))

    @property
    def verdict(self) -> str:
        """A win must hold at every thread count, and a loss counts at any."""
        if min(self.means) < 1 - LEVEL:
            return "slower"
        return "faster" if min(self.means) > 1 + LEVEL else "level"


def standings(results: Results) -> list[Standing]:
    found = []
    for suite in filter(results.suites.__contains__, TITLES):
        rival = results.rival(suite)
        cases = [c for c in results.select(suite) if rival in c.seconds]
        fair = [c for c in cases if not (c.fallback and rival == "oneDNN")]
        counts = thread_counts(results, suite)
        ratios = [[c.ratio(rival) for c in fair if c.threads == n] for n in counts]
        if all(ratios):
            means = [geometric_mean(some) for some in ratios]
            counted = [c for c in cases if c in fair or c.ratio(rival) < 1]
            found.append(Standing(TITLES[suite], rival, means, counted))
    return found


def listed(words: Iterable[str], joint: str = "and") -> str:
    """
    >>> listed("a"), listed("ab"), listed("abc")
    ('a', 'a and b', 'a, b and c')
    """
    *first, last = words
    return f"{', '.join(first)} {joint} {last}" if first else last


def verdicts(results: Results) -> str:
    """Where the means win, tie and lose against the peer, and the single losses."""
    against = [each for each in standings(results) if each.rival == results.peer]
    lines = []
    for verdict, word in ("faster", "than"), ("level", "with"), ("slower", "than"):
        if titles := [each.title for each in against if each.verdict == verdict]:
            opening = f"**{verdict.capitalize()}** {word} {results.peer}"
            lines.append(f"- {opening}: {listed(titles)}.")
    if mostly_lost := [
        f"{each.title} ({each.lost} of {len(each.cases)})"
        for each in against
        if each.verdict != "slower" and 2 * each.lost > len(each.cases)
    ]:
        lines.append(f"- Despite the mean, most cases lose in {listed(mostly_lost)}.")
    if against:
        lost = sum(each.lost for each in against)
        total = sum(len(each.cases) for each in against)
        last = min(against, key=lambda each: each.worst.ratio(each.rival))
        lines.append(
            f"- Case by case, tilebook loses {lost} of {total}. Its weakest is "
            f"`{last.worst.name}` in {last.title}, at "
            f"{last.worst.ratio(last.rival):.2f} of {last.rival}'s speed."
        )
    for suite in filter(results.suites.__contains__, ("concat", "shuffle")):
        ratios = [case.ratio("NumPy") for case in results.select(suite)]
        if results.peer != "NumPy" and (losses := sum(x < 1 for x in ratios)):
            lines.append(
                f"- NumPy wins {losses} of {len(ratios)} cases of {suite}, by up to "
                f"{1 / min(ratios):.1f} times."
            )
    if any(case.peer_wrong for case in results.cases):
        lines.append(
            "- This CPU has no VNNI, the dot instruction for bytes. oneDNN then takes "
            "a shortcut whose int8 sums can be wrong, and tilebook does not."
        )
    return "\n".join(lines)


def table(results: Results) -> str:
    """Each suite's means at one thread and at all, and how often it loses."""
    most = max(results.threads, default=1)
    header = ["", "rival", "1 thread", f"{most} threads", "worst case", "cases lost"]
    rows = [
        [
            each.title,
            each.rival,
            f"{each.means[0]:.2f}",
            f"{each.means[-1]:.2f}",
            f"{each.worst.ratio(each.rival):.2f}",
            f"{each.lost} of {len(each.cases)}",
        ]
        for each in standings(results)
    ]
    return markdown(header, rows)


def ladders(results: Results) -> str:
    if "ladders" not in results.suites:
        return ""
    shares = [1 / case.ratio("chapter") for case in results.select("ladders")]
    return (
        f"The kernels in the chapters' own cells run at {geometric_mean(shares):.2f} "
        f"times the library's speed in the mean, and {min(shares):.2f} at worst."
    )


def unmeasured(records: Sequence[Results]) -> str:
    abouts = [run.about(suite) for run in records for suite in run.suites]
    measured = {
        "a CPU with AMX": any("amx" in x.get("oneDNN", "").lower() for x in abouts),
        "an Arm CPU": any(run.isa == "neon" for run in records),
        "a GPU": any(x.get("device type") == "GPU" for x in abouts),
    }
    missing = [machine for machine, found in measured.items() if not found]
    return f"No speed has been recorded on {listed(missing, 'or')}." if missing else ""


def all_records(folder: Path | str = RESULTS) -> list[Results]:
    """The one that the details are drawn from comes first."""
    first = load_results(folder)
    others = map(load_results, sorted(Path(folder).glob("*.json")))
    return [first, *(run for run in others if run != first)]


def readme() -> str:
    """The README, with its section on speed as the records have it."""
    records = all_records()
    results = records[0]
    version = results.versions.get(results.peer, "").partition(" ")[0]
    parts = [
        f"On {results.machine}, against {f'{results.peer} {version}'.strip()}:",
        verdicts(results),
        table(results),
        f"{ladders(results)} {unmeasured(records)}".strip(),
    ]
    text = README.read_text(encoding="utf-8")
    return _SPEED.sub(lambda _: "\n\n".join(parts) + "\n", text)
