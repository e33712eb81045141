"""Race tilebook against oneDNN, OpenBLAS, NumPy and CLBlast.

A whole suite, run at the default thread counts, replaces its own rows in this machine's
results file, and its plot in this machine's folder. Other suites and machines stay.
The README's plot and table show the machine that last ran all suites.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from perf import onednn  # before NumPy

# isort: split
from tqdm import tqdm

import tilebook as tb
from perf import answer, blas, cases, ladders, machine, report, sizes, suites, sweep
from perf.contest import Mismatch
from perf.measure import overhead
from perf.suites import SUITES, AnyCase
from perf.workloads import DEVICE_SUITES
from tilebook.simd._emit import isa
from tilebook.testing.timing import peak_gflops
from tilebook.viz import load_results, race_plot, summary_plot
from tilebook.viz.results import DEVICE, Result, Results
from tilebook.viz.sizes import by_primitive, size_plot

FOLDER = Path(__file__).parent
QUICK, CAREFUL, ENOUGH = 5, 15, 7  # rounds; ENOUGH is for the suites of long calls


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"no suite for {', '.join(unknown)}: choose from {list(SUITES)}")
    chosen = {
        suite: [case for case in SUITES[suite] if _matches(case.name, args.k)]
        for suite in args.suites or SUITES
    }
    if not any(chosen.values()):
        example = SUITES[next(iter(chosen))][0].name
        parser.error(f"no case matches; a name reads {example!r}")
    # Part of a suite must not replace the record of the whole.
    record = not (args.no_record or args.k or args.threads)
    cores = tb.get_num_threads()
    peer = "oneDNN" if onednn.available() else "NumPy"
    if peer == "NumPy":
        print("oneDNN is not installed, so the race is against NumPy.")
    file = FOLDER / "results" / machine.file_name(machine.cpu(), isa.NAME, cores)
    if record and args.suites and file.exists() and load_results(file).peer != peer:
        parser.error(
            f"the peer in {file.name} is not {peer}: run all suites, or add -n"
        )

    print(f"Ratios are tilebook's speed over the rival's. * is a fallback of {peer}.")
    for suite in filter(chosen.get, chosen):
        if reason := suites.why_not(suite):
            print(f"\n{suite} is skipped: {reason}.")
            continue
        rounds = CAREFUL if suite in (*cases.SUITES, ladders.SUITE) else ENOUGH
        rounds = args.rounds or (rounds if record else QUICK)
        threads = sorted(set(args.threads or suites.thread_counts(suite, cores)))
        try:
            results = _run(suite, chosen[suite], threads, rounds, peer)
        except Mismatch as error:
            print(error, file=sys.stderr)
            return 1
        rows = [score.row() for score in report.scores(results, suite)]
        print(f"\n{report.markdown(report.SCORE_HEADER, rows)}", flush=True)
        if record:
            _record(results, suite, file)
    return 0


def _matches(name: str, patterns: list[str] | None) -> bool:
    return any(all(w in name for w in words.split()) for words in patterns or [""])


def _parser() -> argparse.ArgumentParser:
    def count(text: str) -> int:
        if int(text) < 1:
            raise ValueError
        return int(text)

    parser = argparse.ArgumentParser(
        prog="python -m perf",
        description=__doc__,
        epilog="Example: python -m perf reorder -k 'nChw16c x17x' -k bf16 -t 1",
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    add(
        "-k",
        action="append",
        metavar="WORDS",
        help="only cases whose name holds all these words; repeat it to add more",
    )
    threads = "default: 1 and all cores; for sizes, the powers of two between too"
    add("-t", "--threads", nargs="+", type=count, help=threads)
    rounds = f"default: {QUICK}, or {ENOUGH} to {CAREFUL} to record"
    add("-r", "--rounds", type=count, help=rounds)
    add("-n", "--no-record", action="store_true", help="implied by -k and by -t")
    return parser


def _run(
    suite: str, chosen: list[AnyCase], threads: list[int], rounds: int, peer: str
) -> Results:
    threads = [DEVICE] if suite in DEVICE_SUITES else threads
    has_peak = suite.startswith(("matmul", "conv", sizes.SUITE))
    peak = peak_gflops() if has_peak else None
    print(f"\n{suite}" + (f" (f32 peak {peak:.0f} GFLOP/s a core)" if peak else ""))
    width = max(len(case.name) for case in chosen)
    conditions = suites.conditions(suite)
    how = chosen, threads, rounds, peer == "oneDNN"
    races = sweep.races(*how, conditions) if suite == sizes.SUITE else _races(*how)
    done: list[Result] = []
    total = len(chosen) * len(threads)
    for result in tqdm(races, suite, total, leave=False, disable=None):
        done.append(result)
        tqdm.write(report.line(result, width))
    versions = machine.versions() | blas.versions()
    if peer == "oneDNN":
        versions["oneDNN"] = f"{onednn.version()} ({onednn.isa()})"
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return Results(
        recorded=now,
        cpu=machine.cpu(),
        isa=isa.NAME,
        versions=versions,
        peer=peer,
        cases=tuple(done),
        overhead=overhead([suite], rounds) if suite in cases.SUITES else {},
        peak_gflops=peak,
        conditions={suite: {"recorded": now} | versions | conditions},
    )


def _races(
    chosen: list[AnyCase], threads: list[int], rounds: int, with_onednn: bool
) -> Iterator[Result]:
    for case in chosen:
        alone: dict[str, float] = {}
        for count in threads:
            result = suites.race(case, count, rounds, with_onednn, alone)
            if count == 1:
                alone = result.seconds
            yield result


def _record(new: Results, suite: str, file: Path) -> None:
    old = load_results(file) if file.exists() else None
    if old and old.peer == new.peer:
        results = old.updated(new)
    else:
        results = replace(new, partial=True)
    # The book reads every suite that any CPU can run.
    if set(SUITES) - {*DEVICE_SUITES, ladders.SUITE} <= set(results.suites):
        results = replace(results, partial=False)
    shown = _leading(file.parent)
    plots = FOLDER / "plots" / file.stem
    for folder in file.parent, plots:
        folder.mkdir(parents=True, exist_ok=True)
    results.save(file)
    if suite == sizes.SUITE:
        figures = {f"{suite}_{p}": size_plot(results, p) for p in by_primitive(results)}
    else:
        figures = {suite: race_plot(results, suite)}
    for name, figure in figures.items():
        figure.savefig(plots / f"{name}.png", dpi=120)
    print(f"\nRecorded {suite} in {file} and {plots}")

    summary = FOLDER / "plots" / "summary.png"
    summary_plot(file.parent).savefig(summary, dpi=120)
    if file.parent == answer.RESULTS:
        answer.README.write_text(answer.readme(), encoding="utf-8")
    leading = _leading(file.parent)
    if leading != file.stem:
        print(f"{summary} shows {leading}, until this machine has run all suites.")
    elif shown not in (None, leading):
        print(f"{summary}, the README's plot, now shows this machine, not {shown}.")


def _leading(folder: Path) -> str | None:
    """The record that the summary plot and the book's details are drawn from."""
    files = sorted(folder.glob("*.json"))
    first = load_results(folder) if files else None
    return next((file.stem for file in files if load_results(file) == first), None)


if __name__ == "__main__":
    sys.exit(main())
