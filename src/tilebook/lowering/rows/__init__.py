"""Reductions on a CPU: any tensor as a matrix, and that matrix in blocks."""
