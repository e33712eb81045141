"""Matmul on an OpenCL device."""

from tilebook.backends.opencl.product.products import IMPLEMENTATIONS

__all__ = ["IMPLEMENTATIONS"]
