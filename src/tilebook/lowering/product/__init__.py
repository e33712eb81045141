"""How a product is cut up for a CPU, one decision to a module:

contraction  matmul, brgemm and conv as one formula; OpenCL starts from it too
views        each operand as a matrix, with digits that take an index to an offset
pixels       another way to see a convolution with very few channels
method       the instruction (see `micro`), and which factors are copied first
blocks       the sizes of the pieces, from those of the caches
schedule     all of that in one record, with the layouts of the copies
"""
