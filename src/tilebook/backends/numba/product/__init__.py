"""Matmul, brgemm and conv on a CPU. Start reading at `loops.five_loops`.

driver       plans a product, and hands the loops to the threads
records      the schedule as compiled code reads it; `tables` writes these
loops        the five loops, whose arithmetic on indices is in `offsets`
packing      their one call: copy a block of a factor, or finish a block of sums
microkernel  their other: sum one tile in registers, by `dots` or `amx`, and `finish` it
"""
