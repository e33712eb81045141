"""The suites for attention. The rival is PyTorch where it is installed, else NumPy."""

from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import numpy as np

import tilebook as tb
from perf.contest import Contest, Mismatch, ours, size_of
from perf.goals import Goal
from perf.numpy_peer import Array, Ways
from tilebook.testing import bounds

_SUITE_OF = {"f32": "attention", "bf16": "attention_bf16"}
# A rival may round its weights to the operands' type, which tilebook's bound forbids.
_RIVALS_ERROR = {"f32": 2.0**-15, "bf16": 2.0**-5}
_QUERIES_BOUNDED = 4  # the last of each head: the bound itself stores the scores


@dataclass(frozen=True)
class Heads:
    """One call. It is causal only if the queries are as many as the keys.

    >>> Heads(32, 8, 1, 4096, 128).name
    '32/8h 1x4096x128 f32'
    """

    heads: int
    shared: int  # the heads of k and v
    queries: int
    keys: int
    features: int
    causal: bool = False
    dtype: str = "f32"

    @property
    def primitive(self) -> str:
        return _SUITE_OF[self.dtype]

    @property
    def name(self) -> str:
        heads = "/".join(map(str, dict.fromkeys((self.heads, self.shared))))
        sizes = f"{self.queries}x{self.keys}x{self.features}"
        return f"{heads}h {sizes} {self.dtype}" + " causal" * self.causal


_SIZES = [
    # Whole texts, as BERT and GPT-2 read them. Long ones have fewer heads, to be quick.
    (12, 12, 128, 128, 64, False),
    (12, 12, 128, 128, 64, True),
    (12, 12, 512, 512, 64, False),
    (8, 2, 1024, 1024, 128, True),
    (2, 2, 4096, 4096, 64, True),
    (1, 1, 4096, 4096, 64, False),
    # The next token of SmolLM2, GPT-2 and Llama 3.
    (9, 3, 1, 128, 64, False),
    (12, 12, 1, 1024, 64, False),
    (32, 8, 1, 4096, 128, False),
]
SUITES = {
    suite: [Heads(*sizes, dtype) for sizes in _SIZES]
    for dtype, suite in _SUITE_OF.items()
}
GOALS = {
    "attention": [Goal("PyTorch", 1.2, 0.9)],
    "attention_bf16": [Goal("PyTorch", 1)],
}


def has_pytorch() -> bool:
    return find_spec("torch") is not None


def conditions() -> dict[str, str]:
    return {"PyTorch": version("torch")} if has_pytorch() else {}


def contest(case: Heads, threads: int, with_onednn: bool) -> Contest:
    """Each rival allocates its result, since PyTorch takes no `out`."""
    random = np.random.default_rng(0)
    of_k = 1, case.shared, case.keys, case.features
    shapes = (1, case.heads, case.queries, case.features), of_k, of_k
    q, k, v = (
        tb.reorder(random.standard_normal(shape, np.float32), dtype=case.dtype)
        for shape in shapes
    )
    rivals = {"tilebook": ours(tb.attention, q, k, v, causal=case.causal)}
    if has_pytorch():
        rivals["PyTorch"] = _pytorch(case, threads, q, k, v)
    else:  # it has no products of bf16, so it gets f32, at no cost
        arrays = (np.asarray(x, np.float32) for x in (q, k, v))
        rivals["NumPy"] = {"matmul and exp": partial(_in_numpy, case, *arrays)}

    result, theirs = (run() for ways in rivals.values() for run in ways.values())
    last = np.s_[:, :, -_QUERIES_BOUNDED:]
    allowed = bounds.attention(q[last], k, v, causal=case.causal)
    if not allowed.admits(tb.asarray(result)[last]).all():
        raise Mismatch("tilebook is outside the bound on its error")
    one, other = (np.asarray(tb.asarray(x), np.float32) for x in (result, theirs))
    if not np.abs(one - other).max() <= _RIVALS_ERROR[case.dtype]:
        raise Mismatch(f"tilebook and {[*rivals][1]} differ")

    pairs = (
        case.queries * (case.keys + 1) // 2 if case.causal else case.queries * case.keys
    )
    return Contest(rivals, size_of(q, q, k, v), 4 * case.heads * pairs * case.features)


def _pytorch(case: Heads, threads: int, *operands: tb.Tensor) -> Ways:
    torch = import_module("torch")
    torch.set_num_threads(threads)
    call = partial(
        torch.nn.functional.scaled_dot_product_attention,
        *map(torch.from_dlpack, operands),
        is_causal=case.causal,
        enable_gqa=case.heads != case.shared,
    )
    return {"scaled_dot_product_attention": call}


def _in_numpy(case: Heads, q: Array, k: Array, v: Array) -> Any:
    """The heads that share their keys are the rows of one product."""
    rows = q.reshape(1, case.shared, -1, case.features) * case.features**-0.5
    scores = rows @ k.swapaxes(-1, -2)
    if case.causal:
        by_head = scores.reshape(-1, case.queries, case.keys)
        np.copyto(by_head, -np.inf, where=~np.tri(case.keys, dtype=bool))
    scores -= scores.max(-1, keepdims=True)
    np.exp(scores, out=scores)
    return (scores @ v / scores.sum(-1, keepdims=True)).reshape(q.shape)
