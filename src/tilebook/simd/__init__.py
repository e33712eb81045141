"""Vectors as ordinary values inside a Numba function."""
