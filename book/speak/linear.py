"""Ways to multiply by a constant matrix, which has a row for each output."""

import numpy as np

import tilebook as tb

from .model import Floats, Linear


def in_numpy(w: Floats) -> Linear:
    return lambda x: x @ w.T


class Packed:
    """Weights in `dtype`, with a scale for each `group` of a row, or for each row."""

    def __init__(self, w: Floats, dtype: str = "f32", group: int | None = None) -> None:
        stored = tb.asarray(w)
        if dtype != "f32":
            stored = tb.quantize(w, dtype, block=(1, group), scale_dtype="f16")
        self.w = tb.pack_weights(stored.T, src_dtype="f32")
        self.plans: dict[int, tuple[Floats, tb.Plan, Floats]] = {}

    def __call__(self, x: Floats) -> Floats:
        if len(x) not in self.plans:
            source = np.empty(x.shape, "f4")
            plan = tb.plan(tb.matmul, source, self.w)
            self.plans[len(x)] = source, plan, np.asarray(plan.out)
        source, plan, result = self.plans[len(x)]
        source[:] = x
        plan.run()
        return result

    @property
    def bytes(self) -> int:
        """Of the weights, their scales and their zero points."""
        q = self.w.quant
        tables = [q.scale, q.zero_point] if q else []
        return self.w.data.nbytes + sum(t.nbytes for t in tables if t.any())


def no_product(w: Floats) -> Linear:
    """A fixed answer, so that all the time that is left is the glue's."""
    row = np.full((1, len(w)), 0.1, "f4")
    return lambda x: row
