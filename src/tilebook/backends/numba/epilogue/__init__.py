"""The epilogue on Numba: conversions and post-ops, on vectors in registers."""
