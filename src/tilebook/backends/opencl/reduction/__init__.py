"""Reduce, pooling, softmax, the norms and finding scales, which share one kernel.

formula.py  what an operation computes, as expressions of OpenCL C
matrix.py   the source as a matrix, with a row for each total
shares.py   which part of that matrix each work-item takes
driver.py   the program and its launches
matrix.cl   from a row and a term to their offsets
totals.cl   combining terms: in a work-item, across lanes, and across a team
rows.cl     the kernel
scales.cl   from the range that it finds for a block to that block's scale
"""
