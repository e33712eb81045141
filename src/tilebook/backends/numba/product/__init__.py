"""Matmul, brgemm and conv on Numba: one micro-kernel, and the calls around it."""
