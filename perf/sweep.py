"""Race the suite `sizes` in a process for each thread count.

PoCL fixes its threads when it loads, so only a new process can give it as many as the
other entrants have.
"""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from perf import onednn  # noqa: F401  (before NumPy)

# isort: split
import tilebook as tb
from perf import blas, suites
from tilebook.viz.results import Result

_POCL_THREADS = "POCL_CPU_MAX_CU_COUNT", "POCL_MAX_PTHREAD_COUNT"  # new and old name
_BY_COUNT = "BLAS threads", "compute units"


def races(
    cases: Sequence[suites.AnyCase],
    threads: Sequence[int],
    rounds: int,
    with_onednn: bool,
    conditions: dict[str, str],
) -> Iterator[Result]:
    """Each case at each count. `conditions` gets the threads that were really had."""
    alone: dict[str, dict[str, float]] = {case.name: {} for case in cases}
    for count in threads:
        with ProcessPoolExecutor(1, get_context("spawn"), _limit, (count,)) as child:
            for case in cases:
                how = count, rounds, with_onednn, alone[case.name]
                result = child.submit(suites.race, case, *how).result()
                if count == 1:
                    alone[case.name] = result.seconds
                yield result
            for fact, value in child.submit(_conditions, count).result().items():
                is_listed = fact in _BY_COUNT and fact in conditions
                conditions[fact] = (
                    f"{conditions[fact]}, {value}" if is_listed else value
                )


def _limit(threads: int) -> None:
    os.environ.update(dict.fromkeys(_POCL_THREADS, str(threads)))


def _conditions(threads: int) -> dict[str, str]:
    """As the libraries report them: a GPU, or another BLAS, heeds no limit."""
    with blas.threads(threads):
        facts = {"BLAS threads": str(blas.thread_count() or "unknown")}
    if "opencl" in tb.available_backends():
        from perf import on_device  # loads PyOpenCL

        facts |= on_device.conditions()
        facts["compute units"] = str(on_device.compute_units())
    return facts
