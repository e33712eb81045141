"""Check or time a back end with benchdnn's options and batch files."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterable
from textwrap import fill
from typing import Any

from tilebook import dispatch
from tilebook.core.extras import UnavailableError
from tilebook.formats.benchdnn import check
from tilebook.formats.benchdnn.cases import Batch, Case
from tilebook.formats.benchdnn.check import Outcome
from tilebook.formats.benchdnn.drivers import describe
from tilebook.formats.benchdnn.job import Job
from tilebook.formats.benchdnn.options import DRIVERS, NO_EFFECT


def _listed(title: str, names: Iterable[str]) -> str:
    options = " ".join(f"--{name}" for name in names)
    line = f"  {title:10}{options}"
    return fill(line, 80, subsequent_indent=" " * 12, break_on_hyphens=False)


def _options() -> str:
    shared = [name for name in DRIVERS["reorder"] if name.startswith("attr-")]
    lines = [
        _listed(driver, (name for name in options if name not in shared))
        for driver, options in DRIVERS.items()
    ]
    return "\n".join([*lines, _listed("all", shared), _listed("no effect", NO_EFFECT)])


_MORE = f"""\
{fill("DRIVER is one of " + " ".join(DRIVERS), 80)}.
An OPTION holds for the problems after it, and a list such as --dt=f32,bf16 runs each.

  --batch=FILE          read options and problems from a file
  --match=REGEX         keep only the cases that match
  --mode=C|P|CP|R|I|L   check (the default), time, both, run, compile, or list
  --start=N             leave out the first N cases
  -v1                   name each case before it runs, and its implementation after

The options of each driver:
{_options()}

Try: tilebook benchdnn --matmul --dt=f32,u8:s8:s8 --attr-post-ops=,relu 10x30:30x20"""

_FAILURES = ("FAILED", "UNIMPLEMENTED", "INVALID_ARGUMENTS")
_REPEATED_FAILURES = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.prefix_chars = "\0"  # benchdnn's options act in order, so argparse gets none
    parser.add_argument("words", nargs="*")


def run(args: argparse.Namespace) -> int:
    parser = argparse.ArgumentParser(
        prog="tilebook benchdnn",
        usage="%(prog)s [--backend=NAME] --DRIVER [OPTION | PROBLEM] ...",
        description=__doc__,
        epilog=_MORE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--backend",
        metavar="NAME",
        choices=dispatch.BACKENDS,
        help="numba (the default), opencl or reference",
    )
    own, words = parser.parse_known_args(args.words)
    batch = Batch(words)
    # Every case is read before one runs, so that a bad line costs no time.
    runs, total = set(), 0
    for number, case in enumerate(batch):
        total += number >= case.common["start"]
        if isinstance(job := describe(case), Job) and number >= case.common["start"]:
            runs.add(key := _key(job, case, own.backend))
            if case.common["mode"] != "l":
                _require(key[1])
    if batch.without_effect:
        print("No effect here:", *batch.without_effect, file=sys.stderr)
    print(f"cases:{total} distinct runs:{len(runs)}", flush=True)
    del runs
    return _run_all(batch, own.backend)


def _backend(case: Case, named: str | None) -> str:
    """The command line decides; failing that a batch file, and then --engine."""
    chosen: str = named or case.common["backend"]
    if chosen != "default":
        return chosen
    return "opencl" if case.common["engine"].startswith("gpu") else "numba"


def _key(job: Job, case: Case, backend: str | None) -> tuple[Job, str, str, int]:
    """The arguments of `check.run`."""
    common = case.common
    return job, _backend(case, backend), common["mode"], common["repeats-per-prb"]


def _require(backend: str) -> None:
    try:
        dispatch.load(backend)
    except UnavailableError as error:
        raise ValueError(error) from error


def _run_all(batch: Batch, backend: str | None) -> int:
    known: dict[Any, Outcome] = {}
    states: Counter[str] = Counter()
    skips: Counter[str] = Counter()
    failures: list[str] = []
    try:
        for number, case in enumerate(batch):
            if number < case.common["start"]:
                continue
            mode, verbose = case.common["mode"], case.common["verbose"]
            command = (
                f"tilebook benchdnn --backend={_backend(case, backend)} "
                + f"--mode={mode.upper()} " * (mode not in ("c", "l"))
                + case.text
            )
            if verbose:
                print(f"run: {command}", flush=True)
            if mode == "l":
                outcome = Outcome("LISTED")
            elif isinstance(job := describe(case), str):
                outcome = Outcome("SKIPPED", job)
                skips[job] += 1
            else:
                if (key := _key(job, case, backend)) not in known:
                    known[key] = check.run(*key)
                outcome = known[key]
            notes = filter(None, (outcome.detail, outcome.impl * bool(verbose)))
            line = f"{number}:{outcome.state}{''.join(f' ({x})' for x in notes)}"
            print(line := f"{line} __REPRO: {command}", flush=True)
            if outcome.timing:
                print(_perf_line(outcome, case), flush=True)
            states[outcome.state] += 1
            if outcome.state in _FAILURES and len(failures) < _REPEATED_FAILURES:
                failures.append(line)
    except KeyboardInterrupt:
        print(_summary(states, skips, failures), flush=True)
        return 130
    print(_summary(states, skips, failures), flush=True)
    return int(bool(failures))


def _perf_line(outcome: Outcome, case: Case) -> str:
    assert outcome.timing is not None
    timing = outcome.timing
    rates = f"{timing.gflops:.4g} GFLOP/s,{timing.gb_per_s:.4g} GB/s"
    return f"perf,{outcome.impl},{timing.seconds * 1e3:.4g} ms,{rates},{case.text}"


def _summary(states: Counter[str], skips: Counter[str], failures: list[str]) -> str:
    counts = {
        "tests": states.total(),
        "passed": states["PASSED"] + states["EXECUTED"] + states["INITIALIZED"],
        "skipped": states["SKIPPED"],
        "mistrusted": states["MISTRUSTED"],
        "unimplemented": states["UNIMPLEMENTED"],
        "invalid_arguments": states["INVALID_ARGUMENTS"],
        "failed": sum(states[state] for state in _FAILURES),
        "listed": states["LISTED"],
    }
    lines = ["The first failures:", *failures] if failures else []
    lines += ["Skips by reason:"] if skips else []
    lines += [f"{count:7} {reason}" for reason, count in skips.most_common()]
    return "\n".join([*lines, " ".join(f"{key}:{n}" for key, n in counts.items())])
