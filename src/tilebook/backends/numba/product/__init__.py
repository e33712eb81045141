"""Matmul, brgemm and conv on a CPU. Start reading at `loops.five_loops`.

driver       plans a product, and hands the loops to the threads
tiles        chooses the micro-kernels that a schedule needs, and `movers` the others
records      the schedule as compiled code reads it; `job` writes these
loops        the five loops, whose arithmetic on indices is in `offsets`
packing      their one call: copy a block of a factor, or finish a block of sums
microkernel  their other: sum one tile in registers, by one of the `inner_loops`

Those are written with `simd`. The other modules emit IR for what it cannot say: loads
that convert (`unpack`, `vectors`), the epilogue (`finish`), `dots` of 16 bits
and `amx`.
"""
