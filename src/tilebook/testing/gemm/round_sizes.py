"""Finds out whether a kernel that fails is right on round sizes."""

from tilebook.testing.gemm.probes import SMALL, Shape, resized
from tilebook.testing.gemm.trial import Died, Kernel, Trial

_ROUND = 64  # a multiple of most vectors and tiles


def advice_on_multiples(kernel: Kernel, failure: Trial) -> str:
    """A line on the least multiples at which it passes, if there are any. The search
    goes from above, since a try that fails may cost a process."""

    def passes(steps: Shape) -> bool:
        # An odd number of steps is a multiple of no larger power of two.
        pairs = zip(failure.shape, steps, strict=True)
        m, n, k = (step * (-(-size // step) | 1) for size, step in pairs)
        try:
            return not kernel.probe(SMALL, (m, n, k)).fault
        except Died:
            return False

    if failure.family is not SMALL or failure.fault == "hang":
        return ""
    m, n, k = (step if _ROUND % step else _ROUND for step in kernel.multiples)
    steps = m, n, k
    if not passes(steps):
        return ""
    for axis, least in enumerate(kernel.multiples):
        if passes(resized(steps, axis, least)):
            steps = resized(steps, axis, least)
        while steps[axis] > 2 * least and passes(
            halved := resized(steps, axis, steps[axis] // 2)
        ):
            steps = halved
    if steps == kernel.multiples:
        return ""
    return (
        f"It passed a test with M, N and K rounded up to multiples of {steps}. If it "
        f"needs such sizes, pass multiples={steps}."
    )
