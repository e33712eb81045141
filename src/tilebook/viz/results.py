"""The file in which `make perf` records one machine's race."""

import json
import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import geometric_mean

FORMAT = 1
DEVICE = 0  # stands for the thread count where a case has a whole OpenCL device


@dataclass(frozen=True)
class Result:
    """One case at one thread count.

    Attributes:
        primitive: Its suite, such as `reorder`, `matmul_int8` or `opencl`.
        name: The case: shapes, layouts and types.
        threads: The threads that the rivals were given; 0 on an OpenCL device.
        bytes: What one call reads plus what it writes, padding included.
        seconds: The time of `tilebook`, then of its main rival, then of any others.
            Rivals are `oneDNN`, `OpenBLAS`, `NumPy`, `CLBlast`, `copy`, `bare`,
            which is tilebook's product without an epilogue, and `the f32 path`, which
            is its product with rows that were not quantized. In the suite `sizes`,
            `tilebook` is the Numba back end, and `OpenCL` and `reference` the others.
        impl: The implementation that each of them used.
        fallback: Whether oneDNN's is one of its slow, general ones.
        flops: Two for each multiply-add of a product, integer or not; else 0.
        peer_wrong: For int8 products, the share of oneDNN's outputs that are wrong on
            full-range data. A case is recorded only if all of tilebook's are right.
    """

    primitive: str
    name: str
    threads: int
    bytes: int
    seconds: dict[str, float]
    impl: dict[str, str]
    fallback: bool = False
    flops: int = 0
    peer_wrong: float | None = None

    @property
    def rivals(self) -> list[str]:
        """Whom tilebook raced, the main rival first."""
        return [name for name in self.seconds if name != "tilebook"]

    def gflops(self, who: str = "tilebook") -> float:
        """Billions of a product's operations a second."""
        return self.flops / self.seconds[who] / 1e9

    def ratio(self, rival: str) -> float:
        """The rival's time over tilebook's: above 1, tilebook is faster."""
        return self.seconds[rival] / self.seconds["tilebook"]


@dataclass(frozen=True)
class Results:
    """One machine's record of the benchmarks.

    Attributes:
        recorded: The date and time of the latest suite, in ISO form and UTC.
        cpu: The processor's name.
        isa: The instruction set of tilebook's kernels.
        versions: The version of each package, at that time.
        peer: `oneDNN`, or `NumPy` on a machine without it.
        cases: Every case at every thread count.
        overhead: The seconds of `np.add` and of tilebook's calls, on a tiny tensor.
        peak_gflops: One core's f32 peak, if a suite of products was run. A clock's
            speed varies, so it is the highest that any of them measured.
        conditions: For each suite, when it was `recorded`, the versions then, and any
            OpenCL device. :meth:`about` reads it.
        partial: Whether this machine has run only some of the suites.
    """

    recorded: str
    cpu: str
    isa: str
    versions: dict[str, str]
    peer: str
    cases: tuple[Result, ...]
    overhead: dict[str, float]
    peak_gflops: float | None = None
    conditions: dict[str, dict[str, str]] = field(default_factory=dict)
    partial: bool = False

    @property
    def suites(self) -> list[str]:
        """The suites that were run."""
        return list(dict.fromkeys(case.primitive for case in self.cases))

    @property
    def threads(self) -> list[int]:
        """The thread counts that were measured."""
        return sorted({case.threads for case in self.cases} - {DEVICE})

    @property
    def machine(self) -> str:
        """What tells one record from another: the CPU, its instructions and cores."""
        most = max(self.threads, default=0)
        cores = f", {most} core{'s' * (most > 1)}" if most else ""
        return f"{self.cpu} ({self.isa}{cores})"

    def sizes(self) -> dict[str, list[Result]]:
        """The cases of the suite `sizes`, by primitive."""
        found: dict[str, list[Result]] = {}
        for case in self.cases:
            if case.primitive == "sizes":
                found.setdefault(case.name.split()[0], []).append(case)
        return found

    def select(self, primitive: str, threads: int | None = None) -> list[Result]:
        """A primitive's cases, at one thread count or at all."""
        cases = [c for c in self.cases if c.primitive == primitive]
        if cases := [c for c in cases if threads in (None, c.threads)]:
            return cases
        known = ", ".join(self.suites)
        raise ValueError(
            f"no result for {primitive!r} with threads={threads}: "
            f"this run holds {known}, with threads {self.threads}"
        )

    def rival(self, primitive: str) -> str:
        """A suite's main rival."""
        return self.select(primitive)[0].rivals[0]

    def mean(self, primitive: str, threads: int | None = None) -> float:
        """The geometric mean of tilebook's speed over the main rival's."""
        cases, rival = self.select(primitive, threads), self.rival(primitive)
        return geometric_mean(c.ratio(rival) for c in cases if rival in c.seconds)

    def about(self, primitive: str) -> dict[str, str]:
        """When a suite was `recorded`, and with what."""
        whole = {"recorded": self.recorded, **self.versions}
        return self.conditions.get(primitive, whole)

    def updated(self, new: "Results") -> "Results":
        """This record, with the suites of `new` replaced or added."""
        rows = {s: run.select(s) for run in (self, new) for s in run.suites}
        return replace(
            new,
            cases=tuple(case for cases in rows.values() for case in cases),
            overhead=self.overhead | new.overhead,
            peak_gflops=max(new.peak_gflops or 0, self.peak_gflops or 0) or None,
            conditions={s: run.about(s) for run in (self, new) for s in run.suites},
            partial=self.partial,
        )

    def save(self, path: Path) -> None:
        """Write the file that `load_results` reads."""
        data = {"format": FORMAT, "threads": self.threads, **asdict(self)}
        path.write_text(json.dumps(data, indent=1) + "\n", encoding="utf-8")


def load_results(path: str | os.PathLike[str], *, holding: str = "") -> Results:
    """Read a results file, or the most recently recorded one in a folder.

    A machine that ran all suites comes before one that ran a few. With `holding`, the
    most recent record of that suite comes before both, if there is one.
    """
    path = Path(path)
    files = [path] if path.is_file() else sorted(path.glob("*.json"))
    if not files:
        raise FileNotFoundError(f"no results at {path}: `make perf` records them")

    def rank(results: Results) -> tuple[str, bool, str]:
        held = results.about(holding)["recorded"] if holding in results.suites else ""
        return held, not results.partial, results.recorded

    return max(map(_read, files), key=rank)


def _read(file: Path) -> Results:
    data = json.loads(file.read_text(encoding="utf-8"))
    found = data.pop("format", None) if isinstance(data, dict) else None
    if found != FORMAT:
        raise ValueError(
            f"{file} has results format {found}, but this tilebook reads {FORMAT}. "
            "Record it again with `make perf`."
        )
    del data["threads"]  # there for a human reader; the cases hold it too
    return Results(**{**data, "cases": tuple(Result(**c) for c in data["cases"])})
