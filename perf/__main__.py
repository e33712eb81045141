"""Race tilebook against oneDNN and NumPy. A full run records its results and plots."""

import argparse
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from perf import onednn  # before NumPy

# isort: split
from tqdm import tqdm

import tilebook as tb
from perf import machine, report
from perf.cases import SUITES, Case
from perf.measure import Mismatch, measure, overhead
from tilebook.backends.numba import isa
from tilebook.viz import race_plot
from tilebook.viz.results import Results

FOLDER = Path(__file__).parent
QUICK, CAREFUL = 5, 15  # rounds


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if unknown := set(args.primitives) - set(SUITES):
        parser.error(f"no suite for {', '.join(unknown)}: choose from {list(SUITES)}")
    cases = [
        case
        for primitive in dict.fromkeys(args.primitives or SUITES)
        for case in SUITES[primitive]
        if any(all(w in case.name for w in words.split()) for words in args.k or [""])
    ]
    if not cases:
        parser.error(f"no case matches; a name reads {SUITES['reorder'][0].name!r}")
    # Part of a run must not replace the record of a whole one.
    record = not (args.no_record or args.primitives or args.k or args.threads)
    rounds = args.rounds or (CAREFUL if record else QUICK)
    threads = sorted(set(args.threads or (1, tb.get_num_threads())))
    peer = "oneDNN" if onednn.available() else "NumPy"
    if peer == "NumPy":
        print("oneDNN is not installed, so the race is against NumPy.")

    try:
        results = _run(cases, threads, rounds, peer)
    except Mismatch as error:
        print(error, file=sys.stderr)
        return 1
    for primitive in report.primitives(results):
        rows = [score.row() for score in report.scores(results, primitive)]
        print(f"\n{primitive}\n{report.markdown(report.SCORE_HEADER, rows)}")
    if record:
        _record(results)
    return 0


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
    add("primitives", nargs="*", metavar="PRIMITIVE", help=f"of {', '.join(SUITES)}")
    add(
        "-k",
        action="append",
        metavar="WORDS",
        help="only cases whose name holds all these words; repeat it to add more",
    )
    add("-t", "--threads", nargs="+", type=count, help="default: 1 and all cores")
    add("-r", "--rounds", type=count, help=f"default: {QUICK}, or {CAREFUL} to record")
    add("-n", "--no-record", action="store_true", help="implied by any selection")
    return parser


def _run(cases: list[Case], threads: list[int], rounds: int, peer: str) -> Results:
    width = max(len(case.name) for case in cases)

    def show(row: report.Row) -> None:
        name, *numbers, ours, theirs = row
        columns = "".join(f"{number:>12}" for number in numbers)
        tqdm.write(f"{name:{width}}{columns}  {ours:16} {theirs}")

    print(f"Ratios are tilebook's speed over the rival's. * is a fallback of {peer}.")
    done = []
    with tqdm(total=len(cases) * len(threads), leave=False, disable=None) as bar:
        for primitive in dict.fromkeys(case.primitive for case in cases):
            bar.set_description(primitive)
            tqdm.write("")
            show((primitive, *report.case_header(peer)[1:]))
            for case in (case for case in cases if case.primitive == primitive):
                for count in threads:
                    done.append(measure(case, count, rounds, peer == "oneDNN"))
                    show(report.case_row(done[-1], peer))
                    bar.update()
    versions = machine.versions()
    if peer == "oneDNN":
        versions["oneDNN"] = onednn.version()
    return Results(
        recorded=datetime.now(UTC).isoformat(timespec="seconds"),
        cpu=machine.cpu(),
        isa=isa.NAME,
        versions=versions,
        peer=peer,
        cases=tuple(done),
        overhead=overhead(list(dict.fromkeys(c.primitive for c in cases)), rounds),
    )


def _record(results: Results) -> None:
    name = machine.file_name(results.cpu, results.isa, max(results.threads))
    for folder in "results", "plots":
        (FOLDER / folder).mkdir(exist_ok=True)
    results.save(FOLDER / "results" / name)
    for primitive in report.primitives(results):
        plot = race_plot(results, primitive)
        plot.savefig(FOLDER / "plots" / f"{primitive}.png", dpi=120)
    print(f"\nRecorded {FOLDER / 'results' / name}, and plots in {FOLDER / 'plots'}")


if __name__ == "__main__":
    sys.exit(main())
