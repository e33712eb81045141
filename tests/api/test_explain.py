"""A plan says truly how it works, for every primitive and on every back end."""

import re

import numpy as np
import pytest

import tilebook as tb
from tests.support import random_values


def ones(*shape, dtype="f4"):
    return np.ones(shape, dtype)


def facts(plan):
    """Each topic's text, in one line."""
    _, *parts = re.split(r"\n(\w+) +", plan.explain())
    texts = (" ".join(text.split()) for text in parts[1::2])
    return dict(zip(parts[::2], texts, strict=True))


def blocked(shape, tag):
    return tb.reorder(ones(*shape), tag, backend="reference")


HALVES = tb.Quant(scale=0.5, zero_point=3)
CALLS = {
    "reorder": lambda n: (tb.reorder, ones(n, 8), {"layout": "ba"}),
    "nibbles": lambda n: (tb.reorder, ones(n, 5), {"layout": "ba", "dtype": "s4"}),
    "padding": lambda n: (tb.reorder, ones(n, 1), {"layout": "aB64b"}),
    "scalar": lambda n: (tb.reorder, ones(*[n] * (not n)), {}),
    "concat": lambda n: (tb.concat, [ones(n, 8)] * 2, {"axis": 1}),
    "shuffle": lambda n: (tb.shuffle, blocked((n, 16), "aB8b"), {"groups": 2}),
    "binary": lambda n: (tb.binary, "add", ones(n, 8), ones(8), {}),
    "quantize": lambda n: (tb.quantize, ones(n, 8), "s8", {"quant": HALVES}),
    "finding scales": lambda n: (tb.quantize, ones(n, 8), "s8", {"axis": 0}),
    "groups": lambda n: (tb.quantize, ones(n, 64), "s8", {"block": (1, 32)}),
    "dequantize": lambda n: (
        tb.dequantize,
        tb.quantize(ones(n, 8), "s8", quant=HALVES, backend="reference"),
        {},
    ),
    "matmul": lambda n: (tb.matmul, ones(n, 8), ones(8, 16), {}),
    "empty sum": lambda n: (tb.matmul, ones(n, 0), ones(0, 16), {}),
    "brgemm": lambda n: (tb.brgemm, ones(2, n, 8), ones(2, 8, 16), {}),
    "conv": lambda n: (tb.conv, ones(n, 8, 3), ones(16, 8, 3), {}),
}


def planned(name, rows, backend):
    *arguments, options = CALLS[name](rows)
    return tb.plan(*arguments, **options, backend=backend)


@pytest.mark.parametrize("name", CALLS)
def test_every_plan_explains_itself(name, backend):
    plan = planned(name, 3, backend)
    text = plan.explain()
    assert text.startswith(plan.impl)
    assert repr(text) == text
    if backend == "reference":
        assert "NumPy" in facts(plan)["method"]
        assert "no kernel" in plan.assembly()
    else:
        assert "threads" in facts(plan)
    if backend == "opencl":
        assert "copies the inputs" in facts(plan)["transfers"]
        assert plan.assembly() == plan.source
        assert f"kernel void {facts(plan)['kernel'].split('.')[0]}(" in plan.source
    for impl, reason in plan.declined:
        assert f"{impl}: {reason}" in facts(plan)["declined"]


@pytest.mark.parametrize("name", CALLS)
def test_an_empty_result_has_nothing_to_show(name, backend):
    plan = planned(name, 0, backend)
    assert "nothing runs" in facts(plan)["method"]
    assert "nothing runs" in plan.assembly()


def test_following_the_loops_that_are_shown_gives_the_result(fast_backend):
    x = random_values((2, 32, 5, 4), "f32")
    plan = tb.plan(tb.reorder, x, "nChw16c", backend=fast_backend)
    table = re.findall(r"(?m)^ +(\d+) +(\d+) +(\d+)\b", plan.explain().replace(",", ""))
    steps, dst_strides, src_strides = np.array(table, int).T
    assert steps.tolist() == [4, 20, 16]  # the images merge with the blocks, h with w
    result = np.zeros(x.size, "f4")
    for index in np.ndindex(*steps):
        result[np.dot(index, dst_strides)] = x.flat[np.dot(index, src_strides)]
    assert result.tobytes() == plan.run().data.tobytes()


def test_the_epilogue_is_told_in_order(fast_backend):
    steps = {"post_ops": [tb.Eltwise("relu")], "dtype": "s8", "quant": HALVES}
    plan = tb.plan(tb.binary, "sub", ones(3, 8), ones(8), **steps, backend=fast_backend)
    assert facts(plan)["epilogue"].endswith(
        "subtract input 1; relu; multiply by the inverse of the scales; "
        "add the zero points; round to s8."
    )


def test_the_shares_follow_the_number_of_threads(restored_threads):
    small, large = (tb.plan(tb.reorder, ones(n, 512), "ba") for n in (8, 512))
    product = tb.plan(tb.matmul, ones(96, 256), ones(256, 256))
    tb.set_num_threads(2)
    assert "not shared" in facts(small)["threads"]
    for plan in large, product:
        parts, each = re.search(
            r"(\d+) parts. Each of 2 threads starts on (\d+) ", facts(plan)["threads"]
        ).groups()
        assert int(parts) == 2 * int(each)
    tb.set_num_threads(1)
    assert "One thread" in facts(large)["threads"]
    assert "One thread" in facts(product)["threads"]


def test_a_large_move_tells_of_streaming():
    small, large = (
        tb.plan(tb.reorder, np.empty((n, 2048), "f4"), "ba") for n in (8, 2048)
    )
    assert "stream" not in small.explain()
    assert "streamed" in facts(large)["memory"]


def test_a_product_tells_its_size_its_copies_and_its_tile():
    a, b = ones(96, 256), ones(256, 256)
    plain, packed = (tb.plan(tb.matmul, a, w) for w in (b, tb.pack_weights(b)))
    assert facts(plain)["product"].startswith("96 rows by 256 columns")
    assert "b, is copied" in facts(plain)["copies"]
    assert "copy a block of b" in facts(plain)["loops"]
    assert "copied" not in facts(packed)["copies"]
    assert "copy" not in facts(packed)["loops"]
    rows, columns = re.match(r"(\d+) x (\d+) sums", packed.inner_loop).groups()
    assert facts(packed)["tile"].startswith(f"{rows} rows by {columns} columns")
    assert facts(packed)["instruction"].startswith("fma")


def test_a_products_assembly_is_its_micro_kernels():
    plan = tb.plan(tb.matmul, ones(96, 256), ones(256, 256))
    rows, columns = map(int, re.match(r"(\d+) x (\d+) sums", plan.inner_loop).groups())
    busiest = plan.assembly().splitlines()[0]
    bits = int(re.search(r": vectorized, (\d+) bits", busiest)[1])
    multiplies = int(re.search(r"(\d+) multiplying", busiest)[1])
    assert multiplies % (rows * columns * 32 // bits) == 0


@pytest.mark.parametrize("name", ["binary", "concat", "nibbles"])
def test_a_moves_assembly_has_loops_and_runs_nothing(name):
    plan = planned(name, 3, "numba")
    plan.out.data[:] = 0
    assert plan.assembly().startswith("Loop 1: ")
    assert not plan.out.data.view("u1").any()
