"""The file in which `make perf` records one machine's race."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean

FORMAT = 1


@dataclass(frozen=True)
class Result:
    """One case at one thread count.

    Attributes:
        primitive: Its suite: `reorder`, `concat`, `shuffle`, `binary`, `chain` or
            `eltwise`.
        name: The case: shapes, layouts and types.
        threads: The threads that tilebook, oneDNN and the copy were given.
        bytes: What one call reads plus what it writes, padding included.
        seconds: The time of `tilebook`, `oneDNN`, `NumPy` and `copy`, where they ran.
        impl: The implementation that each of them used.
        fallback: Whether oneDNN's is one of its slow, general ones.
    """

    primitive: str
    name: str
    threads: int
    bytes: int
    seconds: dict[str, float]
    impl: dict[str, str]
    fallback: bool = False

    def ratio(self, rival: str) -> float:
        """The rival's time over tilebook's: above 1, tilebook is faster."""
        return self.seconds[rival] / self.seconds["tilebook"]


@dataclass(frozen=True)
class Results:
    """One run of the benchmarks.

    Attributes:
        recorded: The date and time, in ISO form and UTC.
        cpu: The processor's name.
        isa: The instruction set of tilebook's kernels.
        versions: The version of each package.
        peer: `oneDNN`, or `NumPy` on a machine without it.
        cases: Every case at every thread count.
        overhead: The seconds of `np.add` and of tilebook's calls, on a tiny tensor.
    """

    recorded: str
    cpu: str
    isa: str
    versions: dict[str, str]
    peer: str
    cases: tuple[Result, ...]
    overhead: dict[str, float]

    @property
    def threads(self) -> list[int]:
        """The thread counts that were measured."""
        return sorted({case.threads for case in self.cases})

    def select(self, primitive: str, threads: int | None = None) -> list[Result]:
        """A primitive's cases, at one thread count or at all."""
        cases = [c for c in self.cases if c.primitive == primitive]
        if cases := [c for c in cases if threads in (None, c.threads)]:
            return cases
        known = ", ".join(dict.fromkeys(case.primitive for case in self.cases))
        raise ValueError(
            f"no result for {primitive!r} with threads={threads}: "
            f"this run holds {known}, with threads {self.threads}"
        )

    def mean(self, primitive: str, threads: int | None = None) -> float:
        """The geometric mean of tilebook's speed over the peer's."""
        cases = self.select(primitive, threads)
        return geometric_mean(case.ratio(self.peer) for case in cases)

    def save(self, path: Path) -> None:
        """Write the file that `load_results` reads."""
        data = {"format": FORMAT, "threads": self.threads, **asdict(self)}
        path.write_text(json.dumps(data, indent=1) + "\n", encoding="utf-8")


def load_results(path: str | os.PathLike[str]) -> Results:
    """Read a results file, or the most recently recorded one in a folder."""
    path = Path(path)
    files = [path] if path.is_file() else sorted(path.glob("*.json"))
    if not files:
        raise FileNotFoundError(f"no results at {path}: `make perf` records them")
    return max(map(_read, files), key=lambda results: results.recorded)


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
