"""The loop nest on Numba: reorder, concat, shuffle, binary, and ranges."""
