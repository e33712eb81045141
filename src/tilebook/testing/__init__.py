"""Tools for testing and timing kernels, and the checker of the book's exercises."""

from tilebook.testing.checker import check
from tilebook.testing.exact import exact_data
from tilebook.testing.fill import fill_config
from tilebook.testing.gemm.check import check_gemm
from tilebook.testing.quantizer.check import check_quantize
from tilebook.testing.timing import bench, machine_limits, race

__all__ = [
    "bench",
    "check",
    "check_gemm",
    "check_quantize",
    "exact_data",
    "fill_config",
    "machine_limits",
    "race",
]
