"""What the name of a kernel says about its speed, and about who ran it."""

import re
from functools import lru_cache

REFERENCE, GENERAL, TUNED = "reference", "general", "tuned"
CPU, GPU, TILEBOOK = "cpu", "gpu", "tilebook"

_TILEBOOK_BACKENDS = ("numba:", "opencl:", "reference:")
# Loops in plain C++, behind the generated kernels for pooling and normalization.
_PLAIN_LOOPS = ("simple_nchw", "simple_nhwc", "ncsp_bnorm", "nspc_bnorm", "ncsp_gnorm")


@lru_cache(maxsize=256)
def grade(primitive: str, implementation: str) -> str:
    """Reference code, a general kernel that takes what faster ones decline, or tuned.

    >>> [grade("convolution", k) for k in ("ref:any", "x64:gemm:jit", "brgconv:avx2")]
    ['reference', 'general', 'tuned']
    """
    words = re.split("[:+_]", implementation.removeprefix("ref_fused_convolution"))
    if primitive == "rnn":  # its optimized kernel is called ref too
        return TUNED
    if "ref" in words or words[0] == "reference":
        return REFERENCE
    # It copies each window into a column of a matrix. On Arm, that is the best kernel.
    if primitive.endswith("convolution") and "gemm" in words and "acl" not in words:
        return GENERAL
    is_general = "general" in words or implementation.startswith(_PLAIN_LOOPS)
    return GENERAL if is_general else TUNED


def runner(engine: str, implementation: str) -> str:
    """oneDNN on a CPU, oneDNN on a GPU, or tilebook. Their cures differ."""
    if implementation.startswith(_TILEBOOK_BACKENDS):
        return TILEBOOK
    return GPU if "gpu" in engine else CPU
