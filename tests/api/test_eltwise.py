"""Every eltwise algorithm keeps its stated bound, over the whole range of f32."""

import math

import numpy as np
import pytest

import tilebook as tb
import tilebook_reference as ref
from tests.support import THOROUGH
from tilebook.core.eltwise import ALGORITHMS

INF, NAN = math.inf, math.nan
LARGEST = float(np.finfo(np.float32).max)

# The first pair is the usual one, and meets every bit pattern in a thorough run.
PARAMETERS = {
    "relu": [(0, 0), (0.1, 0), (-3, 0), (-0.0, 0)],
    "linear": [(1.1, -0.3), (0, 1), (1e30, 1e-40)],
    "clip": [(0, 6), (-0.0, 0), (-INF, 0.1), (-1, INF), (2, 1)],
    "clip_v2": [(-1, 0.5)],
    "hardsigmoid": [(1 / 6, 0.5), (-0.2, 0.7), (0, 0)],
    "hardswish": [(1 / 6, 0.5), (-0.2, 0.7)],
    "elu": [(1, 0), (-1.7, 0), (0, 0), (1e30, 0)],
    "swish": [(a, 0) for a in (1.702, 1, -0.3, 0, 1e-20, 3e20)],
    "soft_relu": [(a, 0) for a in (1, -1, 0.3, 0, 1e-20, 3e20)],
    "pow": [
        *[(1, b) for b in (2.5, 0, 1, 2, 3, -1, -2, 0.5, -0.5, 1e-30, 2**23 + 1, 1e30)],
        *[(-0.3, 7), (1e-30, 3), (1e30, -5), (0, 2), (0, 0.5), (1.3, 1001)],
    ],
}
CASES = [
    (name, *pair) for name in ALGORITHMS for pair in PARAMETERS.get(name, [(0, 0)])
]


def patterns(start, stop, step=1):
    return np.arange(start, stop, step).astype(np.uint32).view(np.float32)


def around(points, reach=32):
    """Each point with both signs, and the nearest floats on both sides."""
    with np.errstate(over="ignore"):
        bits = np.abs(points).astype(np.float32).view(np.uint32).astype(np.int64)
    near = (bits[:, None] + np.arange(-reach, reach + 1)).clip(0).astype(np.uint32)
    return np.concatenate([near, near | 1 << 31]).ravel().view(np.float32)


def sample(alpha):
    """A stride through all bit patterns, the usual range, and every switch-over."""
    cuts = np.array([0.5, 1.5, 2.5, 3, 6, 10, 15, 20, 87, math.log(LARGEST), 89, 104])
    # exp changes its power of two at odd multiples of ln(2) / 2; tanh at half of those.
    cuts = np.concatenate([cuts, np.arange(1, 604) * math.log(2) / 4])
    usual = np.linspace(-12, 12, 40_001)
    stretch = abs(alpha) if 0 < abs(alpha) < INF else 1
    return np.concatenate(
        [
            patterns(0, 2**32, 20_011),
            np.concatenate([usual, usual / stretch]).astype(np.float32),
            around(np.concatenate([cuts, cuts / stretch]), reach=8),
            around(np.sqrt(2) ** np.arange(-298, 256), reach=8),  # log's reduction
            around(np.array([0, 1, 2.0**23, 2.0**24, INF]), reach=1000),
        ]
    )


def run(name, v, alpha, beta, backend):
    post_ops = [tb.Eltwise(name, alpha, beta)]
    return np.asarray(tb.reorder(v, post_ops=post_ops, backend=backend))


def same_bits(a, b):
    return (a.view(np.uint32) == b.view(np.uint32)) | np.isnan(a) & np.isnan(b)


def within(bound, result, truth, alpha):
    with np.errstate(invalid="ignore"):
        # Infinity stands for every number past the largest f32, and for no other.
        beyond = np.maximum(np.sign(result) * truth, LARGEST) * np.sign(result)
        value = np.where(np.isinf(result), beyond, result)
        close = np.abs(value - truth) <= bound.allowed(truth, alpha)
        return np.where(
            np.isfinite(truth), close, same_bits(result, truth.astype("f4"))
        )


def check(name, v, alpha, beta, backend):
    result, bound = run(name, v, alpha, beta, backend), ALGORITHMS[name].bound
    if bound is None:
        truth = ref.eltwise(name, v, alpha, beta)
        good = same_bits(result, truth)
    else:
        truth = ref.eltwise_float64(name, v, alpha, beta)
        with np.errstate(over="ignore"):
            good = within(bound, result, truth, alpha)
    at = good.argmin()
    assert good.all(), (
        f"{name}({v[at]!r}) gave {result[at]!r}, not {truth[at]!r}; "
        f"{np.count_nonzero(~good)} results are out of bounds ({bound or 'exact'})"
    )


@pytest.mark.parametrize(("name", "alpha", "beta"), CASES)
def test_the_bound_holds_across_the_range(backend, name, alpha, beta):
    check(name, sample(alpha), alpha, beta, backend)


@pytest.mark.skipif(not THOROUGH, reason="takes hours; set TILEBOOK_TESTS=thorough")
@pytest.mark.parametrize("name", ALGORITHMS)
def test_the_bound_holds_for_every_f32(fast_backend, name):
    alpha, beta = PARAMETERS.get(name, [(0, 0)])[0]
    for start in range(0, 2**32, 2**20):
        check(name, patterns(start, start + 2**20), alpha, beta, fast_backend)


# Known without the reference: the values at -inf, 0 and inf, and then at -1 and 2.
@pytest.mark.parametrize(
    ("name", "alpha", "beta", "limits", "values"),
    [
        ("relu", 0, 0, [0, 0, INF], [0, 2]),
        ("relu", 0.5, 0, [-INF, 0, INF], [-0.5, 2]),
        ("linear", 2, 1, [-INF, 1, INF], [-1, 5]),
        ("clip", 0, 1.5, [0, 0, 1.5], [0, 1.5]),
        ("sqrt", 0, 0, [NAN, 0, INF], [NAN, 1.414214]),
        ("hardsigmoid", 0.125, 0.5, [0, 0.5, 1], [0.375, 0.75]),
        ("hardswish", 0.125, 0.5, [NAN, 0, INF], [-0.375, 1.5]),
        ("exp", 0, 0, [0, 1, INF], [0.3678794, 7.389056]),
        ("log", 0, 0, [NAN, -INF, INF], [NAN, 0.6931472]),
        ("pow", 2, 3, [-INF, 0, INF], [-2, 16]),
        ("pow", 1, -2, [0, INF, 0], [1, 0.25]),
        ("pow", 1, 0.5, [INF, 0, INF], [NAN, 1.414214]),
        ("pow", 3, 0, [3, 3, 3], [3, 3]),
        ("tanh", 0, 0, [-1, 0, 1], [-0.7615942, 0.9640276]),
        ("logistic", 0, 0, [0, 0.5, 1], [0.2689414, 0.8807971]),
        ("elu", 2, 0, [-2, 0, INF], [-1.264241, 2]),
        ("swish", 2, 0, [0, 0, INF], [-0.1192029, 1.964028]),
        ("swish", 0, 0, [-INF, 0, INF], [-0.5, 1]),
        ("soft_relu", 2, 0, [0, 0.3465736, INF], [0.06346401, 2.009075]),
        ("mish", 0, 0, [0, 0, INF], [-0.3034015, 1.943959]),
        ("gelu_tanh", 0, 0, [0, 0, INF], [-0.158808, 1.954598]),
        ("gelu_erf", 0, 0, [0, 0, INF], [-0.1586553, 1.9545]),
    ],
)
def test_known_values(backend, name, alpha, beta, limits, values):
    v = np.array([-INF, 0, INF, -1, 2, NAN], np.float32)
    result = run(name, v, alpha, beta, backend)
    np.testing.assert_allclose(result, [*limits, *values, NAN], rtol=1e-6)


@pytest.mark.parametrize(
    "name", ["relu", "linear", "hardswish", "elu", "swish", "soft_relu", "pow"]
)
def test_an_alpha_of_nan_is_not_lost(backend, name):
    v = np.array([-INF, -100, -1, 0], np.float32)
    assert np.isnan(run(name, v, NAN, 2, backend)).all()


def test_relu_gives_a_positive_zero(backend):
    v = np.array([-INF, -1, -1e-45, -0.0, 0], np.float32)
    assert not run("relu", v, 0, 0, backend).view(np.uint32).any()


@pytest.mark.parametrize(
    ("result", "truth", "good"),
    [
        (1 + 2**-23, 1, True),
        (1 + 2**-21, 1, False),
        (0, 1e-43, False),
        (INF, 1e39, True),
        (INF, 3e38, False),
        (-INF, 1e39, False),
        (LARGEST, INF, False),
        (NAN, 1, False),
        (1, NAN, False),
    ],
)
def test_the_check_tells_good_from_bad(result, truth, good):
    result, truth = np.array([result], np.float32), np.array([truth], np.float64)
    with np.errstate(over="ignore"):
        assert within(ALGORITHMS["exp"].bound, result, truth, 0).item() == good
