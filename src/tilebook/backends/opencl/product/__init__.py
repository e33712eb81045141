"""Matmul, brgemm and conv on a device: one micro-kernel in each shape."""
