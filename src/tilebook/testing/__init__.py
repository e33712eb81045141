"""Tools for testing and timing kernels, and the checker of the book's exercises."""

from tilebook.testing.checker import check
from tilebook.testing.exact import exact_data
from tilebook.testing.timing import bench, machine_limits

__all__ = ["bench", "check", "exact_data", "machine_limits"]
