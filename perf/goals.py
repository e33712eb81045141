"""The targets of the suites for quantization, products and OpenCL."""

from typing import NamedTuple

from tilebook.viz.results import Result


class Goal(NamedTuple):
    """What tilebook's speed over one rival's should be."""

    rival: str
    mean: float | None = None
    worst: float | None = None
    time: float | None = None  # the most that any case may take, over the rival's time
    mean_without_vnni: float | None = None  # where oneDNN's sums saturate
    only: tuple[str, ...] = ()  # the cases whose names begin so
    kind: str = "cases"  # what the report calls those that count

    def covers(self, case: Result) -> bool:
        """A win over one of oneDNN's slow fallbacks meets no goal."""
        return (
            self.rival in case.seconds
            and not (case.fallback and self.rival == "oneDNN")
            and case.name.startswith(self.only or "")
        )


_ONE_ROW_INT4 = "1x4096x4096 f32:s4", "1x4096x4096 f32:u4"

GOALS = {
    "quantize": [Goal("oneDNN", 1.25, 0.7, kind="without fallback")],
    "find_scales": [Goal("NumPy", worst=5), Goal("copy", time=3)],
    "matmul": [Goal("oneDNN", 1, 0.7), Goal("OpenBLAS", 0.95, 0.7)],
    "matmul_packed": [Goal("oneDNN", 1, 0.7)],
    "matmul_int8": [Goal("oneDNN", 0.9, mean_without_vnni=0.7)],
    "matmul_bf16": [Goal("oneDNN", 0.9)],
    "matmul_int4": [
        Goal("OpenBLAS", worst=4, only=_ONE_ROW_INT4, kind="of one row by large int4")
    ],
    "matmul_grouped": [Goal("OpenBLAS", 3, 1.5), Goal("the f32 path", 1.5, 1)],
    "matmul_epilogue": [Goal("bare", time=1.1)],
    "conv": [Goal("oneDNN", 0.9, 0.5)],
    "conv_int8": [Goal("oneDNN", 0.8, mean_without_vnni=0.65)],
    "conv_bf16": [Goal("oneDNN", 0.8)],
    "opencl": [Goal("copy", 0.6)],
    "opencl_gemm": [Goal("CLBlast", worst=1)],
    "sizes": [],
}
