"""A suite of the recorded benchmarks, for a chapter that builds without it too."""

from IPython.display import Markdown, display
from tables import table

from tilebook.viz import load_results, race_plot
from tilebook.viz.results import Result


def recorded(folder: str, suite: str) -> list[Result]:
    results = load_results(folder, holding=suite)
    return results.select(suite) if suite in results.suites else []


def show_race(folder: str, suite: str, *others: str) -> None:
    """A plot and the weakest cases, against the main rival and each of `others`."""
    if not (cases := recorded(folder, suite)):
        display(Markdown(f"*Not recorded yet.* `make perf ARGS={suite}` does that."))
        return
    for rival in dict.fromkeys([cases[0].rivals[0], *others]):
        if raced := [case for case in cases if rival in case.seconds]:
            display(race_plot(folder, suite, rival=rival), weakest(raced, rival))


def weakest(cases: list[Result], rival: str) -> Markdown:
    """The losses, counted without the wins over one of oneDNN's slow fallbacks."""
    fair = [
        case
        for case in cases
        if not (case.fallback and rival == "oneDNN" and case.ratio(rival) >= 1)
    ]
    if not fair:
        return Markdown(f"{rival} had no fast kernel for any of these cases.")
    fair.sort(key=lambda case: case.ratio(rival))
    lost = sum(case.ratio(rival) < 1 for case in fair)
    aside = "Not counting its wins over slow fallbacks, " * (len(fair) < len(cases))
    last = "billion operations a second" if fair[0].flops else "speed over a copy"
    rows = (
        [f"`{c.name}`", c.threads, f"{c.ratio(rival):.2f}", _against_the_limit(c)]
        for c in fair[:3]
    )
    header = ["case", "threads", f"speed over {rival}", last]
    return Markdown(
        f"{aside}tilebook loses {lost} of {len(fair)} cases to {rival}. Its weakest:"
        f"\n\n::::{{div}} cases\n{table(header, rows).data}\n::::"
    )


def _against_the_limit(case: Result) -> str:
    return f"{case.gflops():.0f}" if case.flops else f"{case.ratio('copy'):.2f}"
