"""How a product is cut up for a CPU, one decision to a module:

contraction  matmul, brgemm and conv as one formula; OpenCL starts from it too
views        each operand as a matrix, with digits that take an index to an offset
pixels       another way to see a convolution with very few channels
method       the instruction, and which factors are copied first
blocks       the sizes of the blocks, from those of the caches
transfers    the kernels that copy a block of a factor, or finish a block of sums
schedule     all of that in one record, with the kernels that it needs (`micro`)
"""
