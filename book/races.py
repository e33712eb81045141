"""A suite of the recorded benchmarks, for a chapter that builds without it too."""

from IPython.display import Markdown, display
from tables import table

from tilebook.viz import load_results, race_plot
from tilebook.viz.results import Result

FOLDER = "../perf/results"


def recorded(suite: str) -> list[Result]:
    results = load_results(FOLDER, holding=suite)
    return results.select(suite) if suite in results.suites else []


def show_race(suite: str, *others: str) -> None:
    """A plot and the weakest cases, against the main rival and each of `others`."""
    if not (cases := recorded(suite)):
        display(Markdown(f"*Not recorded yet.* `make perf ARGS={suite}` does that."))
        return
    for rival in dict.fromkeys([cases[0].rivals[0], *others]):
        if raced := [case for case in cases if rival in case.seconds]:
            plot = race_plot(FOLDER, suite, rival=rival)
            display(plot, _weakest(raced, rival))


def _weakest(cases: list[Result], rival: str) -> Markdown:
    cases = sorted(cases, key=lambda case: case.ratio(rival))
    lost = sum(case.ratio(rival) < 1 for case in cases)
    rows = (
        [f"`{c.name}`", c.threads, f"{c.ratio(rival):.2f}", f"{c.gflops():.0f}"]
        for c in cases[:3]
    )
    header = ["M x N x K", "threads", f"speed over {rival}", "GFLOP/s"]
    return Markdown(
        f"tilebook loses {lost} of {len(cases)} cases to {rival}. Its weakest:\n\n"
        f"::::{{div}} cases\n{table(header, rows).data}\n::::"
    )
