"""`check_gemm`: probe a kernel, explain its first failure, and shrink that."""
