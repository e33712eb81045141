"""Batch-reduce GEMM on an OpenCL device."""

from tilebook.backends.opencl.products import IMPLEMENTATIONS

__all__ = ["IMPLEMENTATIONS"]
