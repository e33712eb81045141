"""What the tests of attention share: calls in guarded memory, drawn at random."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import tilebook as tb
import tilebook_reference as ref
from tests.cases import Operand, broadcast_from
from tests.reductions import assert_admitted
from tests.support import TYPES, Memory
from tilebook.testing import bounds
from tilebook.testing._quant_strategies import seeds
from tilebook.testing._strategies import Strided, readable, writable


class Sizes(NamedTuple):
    queries: tuple[int, ...]
    keys: tuple[int, ...]
    features: tuple[int, ...]


# Around a vector, a block of queries and a block of keys, on any CPU.
AWKWARD = Sizes((1, 2, 5, 17, 67, 0), (3, 1, 33, 97, 200, 0), (5, 1, 16, 19, 70, 0))
TINY = Sizes((1, 2, 3), (1, 3, 34), (1, 5, 17))


def normal(shape, seed=0, dtype="f32"):
    return ref.convert(np.random.default_rng(seed).normal(0, 1, shape), TYPES[dtype])


@st.composite
def rows_apart(draw, shape):
    """The last axis is dense. The others come in any order, direction and distance."""
    strides, reach = [1] * len(shape), max(shape[-1], 1)
    for axis in draw(st.permutations(range(len(shape) - 1))):
        stride = reach + draw(st.sampled_from((0, 0, 3)))
        strides[axis] = stride * draw(st.sampled_from((1, 1, -1)))
        reach = stride * max(shape[axis], 1)
    return Strided(tuple(strides), 0)


class DrawnCall:
    """`types` are those of q, k, v and out. `mask` is a type, or None."""

    def __init__(self, data, types, mask, sizes=AWKWARD, any_layout=False):
        self.draw, self.any_layout = data.draw, any_layout
        shapes = self._shapes(sizes)
        self.inputs = [*map(self._input, shapes, types[:3])]
        scores = ref.attention_scores(*map(np.zeros, shapes[:2])).shape
        if mask:
            self.inputs.append(self._mask(self.draw(broadcast_from(scores)), mask))
        self.how = {
            "causal": self.draw(st.booleans()),
            "scale": self.draw(st.sampled_from((None, 1.0, -0.3, 0.0, 20.0))),
        }
        shape = *scores[:-1], shapes[2][-1]
        format = self.draw((writable if any_layout else rows_apart)(shape))
        self.out = Memory(Operand(shape, types[3], format))

    def run(self, out, q, k, v, mask=None, backend=None):
        plan = tb.plan(
            tb.attention, q, k, v, mask=mask, **self.how, out=out, backend=backend
        )
        assert self.any_layout or not plan.declined
        plan.run()

    def check(self):
        q, k, v, mask, *_ = *(x.values() for x in self.inputs), None
        assert_admitted(
            bounds.attention(q, k, v, mask=mask, **self.how), self.out.tensor
        )
        self.out.assert_holds(self.out.values())
        for memory in self.inputs:
            memory.assert_untouched()

    def _shapes(self, sizes):
        queries, keys, features, width, heads, sharing = (
            self.draw(st.sampled_from(choices))
            for choices in (*sizes, sizes.features, (2, 1), (1, 3))
        )
        batches = [((), ()), ((2,), (2,)), ((2, 1), (2,)), ((), (2,)), ((2,), ())]
        of_q, of_k = self.draw(st.sampled_from(batches[: 2 if sizes is TINY else None]))
        if heads == 1 and not of_k and self.draw(st.booleans()):
            return (
                (*of_q, *[sharing] * bool(of_q), queries, features),
                (keys, features),
                (keys, width),
            )
        k = *of_k, heads, keys
        return (*of_q, heads * sharing, queries, features), (*k, features), (*k, width)

    def _input(self, shape, dtype):
        format = self.draw((readable if self.any_layout else rows_apart)(shape))
        return Memory(
            Operand(shape, dtype, format), normal(shape, self.draw(seeds()), dtype)
        )

    def _mask(self, shape, dtype):
        seed = self.draw(seeds())
        sees = np.random.default_rng(seed).random(shape) < (0.8, 0.1)[seed % 2]
        values = np.asarray(sees)
        if dtype != "bool":
            values = ref.convert(np.where(sees, normal(shape), -np.inf), TYPES[dtype])
        formats = readable(shape)
        if not self.any_layout:
            formats = formats.filter(lambda format: isinstance(format, Strided))
        return Memory(Operand(shape, dtype, self.draw(formats)), values)
