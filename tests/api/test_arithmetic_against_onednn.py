"""Binary and post-ops against the real oneDNN.

Values are small and exact, with no NaN, and the sign of zero is not compared: there
oneDNN's own kernels disagree. A refusal or a crash leaves a case without an oracle.
"""

import numpy as np
import pytest

import tilebook as tb
import tilebook_reference as ref
from tests import onednn_child
from tests.arithmetic import OPERATIONS, quarters
from tests.support import THOROUGH, TYPES
from tilebook.core.eltwise import ALGORITHMS

TAGS = ("abcd", "acdb", "aBcd8b", "aBcd16b")


def tensor(rng, shape, dtype, tag):
    """Powers of two: a quotient is exact, and a fused multiply-add is harmless."""
    values = rng.choice([-8, -2, -1, 1, 2, 4, 16], shape)
    values = ref.convert(np.abs(values) if dtype == "u8" else values, TYPES[dtype])
    ours = tb.reorder(values, tag, backend="reference")
    return ours, onednn_child.Buffer(shape, dtype, tag, ours.data.tobytes())


def random_case(seed):
    """Our arguments, and oneDNN's."""
    rng = np.random.default_rng(seed)

    def pick(choices):
        return choices[rng.integers(len(choices))]

    def smaller():
        return tuple(n if rng.random() < 0.5 else 1 for n in shape)

    shape = pick((2, 3)), pick((3, 16, 19)), pick((2, 5)), pick((4, 17))
    op, tag, types = OPERATIONS[seed % 12], pick(TAGS), ("f32", "f32", "s8", "u8")
    a, their_a = tensor(rng, shape, pick(types), tag)
    own = pick((shape, smaller(), smaller()))
    b, their_b = tensor(rng, own, pick(types), tag if own == shape else "abcd")
    if seed % 5 == 0:
        a, their_a, b, their_b = b, their_b, a, their_a
    out, their_out = tensor(rng, shape, pick(types), tag)
    ours, theirs = [], []
    for kind in rng.permutation(["sum", "eltwise", "binary"])[: rng.integers(4)]:
        if kind == "sum":
            ours.append(tb.Sum(0.5, pick((0, 0, 3)), stored=True))
            theirs.append(("sum", 0.5, ours[-1].zero_point))
        elif kind == "eltwise":
            theirs.append((pick(("relu", "linear", "clip", "abs", "round")), 0.25, 3))
            ours.append(tb.Eltwise(*theirs[-1]))
        else:
            # oneDNN 3.13 is wrong for a value a column, unless the source is row-major.
            own = smaller() if tag == "abcd" else pick((shape, (1, shape[1], 1, 1)))
            rhs, their_rhs = tensor(rng, own, "f32", tag if own == shape else "abcd")
            ours.append(tb.Binary(pick(OPERATIONS), rhs))
            theirs.append((ours[-1].op, their_rhs))
    return (op, a, b, out, ours), (op, their_a, their_b, their_out, theirs)


@pytest.fixture(scope="session")
def answers(onednn):
    return onednn_child.binary([random_case(seed)[1] for seed in range(360)])


def test_random_problems(answers, backend):
    # The reference meets every case; each costs the others a compilation.
    answers = answers if THOROUGH or backend == "reference" else answers[:12]
    compared = [seed for seed, answer in enumerate(answers) if answer]
    assert len(compared) > 0.75 * len(answers)
    disputed = {}
    for seed in compared:
        op, a, b, out, post_ops = random_case(seed)[0]
        tb.binary(op, a, b, post_ops=post_ops, out=out, backend=backend)
        if not np.array_equal(out.data, np.frombuffer(answers[seed], out.dtype)):
            disputed[seed] = out.data
    # With a comparison among its post-ops, oneDNN 3.13 can store 1 for 0 in u8. Its own
    # answer to the same problem in f32 settles the matter.
    assert len(disputed) <= len(compared) // 50, list(disputed)
    again = onednn_child.binary([into_f32(seed) for seed in disputed])
    for (seed, ours), answer in zip(disputed.items(), again, strict=True):
        assert ours.dtype == np.uint8, seed
        theirs = ref.convert(np.frombuffer(answer, np.float32), np.uint8)
        assert np.array_equal(ours, theirs), seed


def into_f32(seed):
    op, a, b, dst, post_ops = random_case(seed)[1]
    old = np.frombuffer(dst.data, TYPES[dst.dtype]).astype(np.float32)
    return op, a, b, dst._replace(dtype="f32", data=old.tobytes()), post_ops


def test_prelu(onednn, backend):
    x, weights = quarters((3, 16)), quarters((1, 16), 1)
    a, w, theirs = (onednn.Memory(v.shape, "f32", "ab", v) for v in (x, weights, 0 * x))
    ours = tb.reorder(x, post_ops=[tb.Binary("prelu", weights)], backend=backend)
    onednn.prelu(a, w, theirs).run()
    assert np.array_equal(ours.data, theirs.data.view("f4"))


@pytest.mark.parametrize("name", ALGORITHMS)
def test_eltwise_means_the_same(onednn, backend, name):
    low = 1 / 64 if name in ("log", "sqrt", "pow") else -4
    x, alpha, beta = np.arange(low, 4, 1 / 64, dtype="f4"), 0.75, 1.5
    src, theirs = (
        onednn.Memory(x.shape, "f32", "a", x),
        onednn.Memory(x.shape, "f32", "a"),
    )
    onednn.eltwise(name, src, theirs, alpha, beta).run()
    ours = tb.reorder(x, post_ops=[tb.Eltwise(name, alpha, beta)], backend=backend)
    # oneDNN states no bound. Its log is off by up to 3.5e-6 here, the rest by less.
    error = (4e-6 if name == "log" else 2e-6) if ALGORITHMS[name].bound else 0
    np.testing.assert_allclose(ours.data, theirs.data.view("f4"), error, error)
