"""Writes vector operations as LLVM IR, for `simd` and for the Numba back end alike."""
