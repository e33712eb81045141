"""The book's measuring tools: an exercise checker, a timer and the machine's limits."""

from tilebook.testing.checker import check
from tilebook.testing.timing import bench, machine_limits

__all__ = ["bench", "check", "machine_limits"]
