"""`exact_data` keeps the premises of its proof, and its data is worth testing with."""

from itertools import product

import numpy as np
import pytest

from tilebook.core.dtypes import BY_NAME
from tilebook.testing import exact_data

# Every whole number up to these is a value of the type.
LIMITS = {
    **{"f32": 2**24, "f16": 2048, "bf16": 256, "f8_e4m3": 16, "f8_e5m2": 8},
    **{"f4_e2m1": 4, "s32": 2**24, "s8": 127, "u8": 255, "s4": 7, "u4": 15},
}


@pytest.mark.parametrize("dst", LIMITS)
def test_every_partial_sum_fits_for_every_pair_of_types(dst):
    for src, wei, k in product(LIMITS, LIMITS, (1, 7, 300)):
        a, b = exact_data(3, 4, k, src=src, wei=wei, dst=dst, seed=k)
        assert (a.dtype, b.dtype) == (BY_NAME[src], BY_NAME[wei])
        terms = a.astype(float)[:, :, None] * b.astype(float)
        assert (terms == np.rint(terms)).all()
        assert abs(terms).sum(1).max() <= LIMITS[dst]
        assert dst[0] != "u" or terms.min() >= 0
        assert terms[:, -1].all()


@pytest.mark.parametrize("dst", ["f32", "f16", "bf16", "f8_e5m2", "f4_e2m1", "u8"])
def test_adding_in_the_destination_type_is_exact_in_any_order(dst):
    a, b = (x.astype(float) for x in exact_data(4, 5, 500, src="f16", dst=dst))
    for order in (range(500), np.random.default_rng(0).permutation(500)):
        total = np.zeros((4, 5), BY_NAME[dst])
        for i in order:
            total += np.outer(a[:, i], b[i]).astype(total.dtype)
        assert (total.astype(float) == a @ b).all()


@pytest.mark.parametrize("dst", ["f32", "s4"])
@pytest.mark.parametrize(("m", "n", "k"), list(product((0, 2), (0, 3), (0, 9))))
def test_empty_shapes(m, n, k, dst):
    a, b = exact_data(m, n, k, dst=dst)
    assert (a.shape, b.shape) == ((m, k), (k, n))


def test_bytes_use_their_full_range_when_the_sum_has_room():
    a, b = exact_data(64, 64, 256, src="u8", wei="s8")
    assert (a.min(), a.max(), b.min(), b.max()) == (0, 255, -128, 127)


def test_sparse_rows_cover_every_column_between_them():
    a, _ = exact_data(8, 1, 1000, dst="bf16")
    assert a.any(axis=0).all()


def test_the_seed_decides():
    first, again, other = (exact_data(4, 4, 4, seed=seed)[0] for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"k": -1}, ValueError, "k=-1 is negative"),
        ({"m": 2.0}, TypeError, "m must be an integer"),
        ({"seed": None}, TypeError, "seed must be an integer"),
        ({"wei": "int7"}, ValueError, "wei='int7' is not a type"),
        ({"dst": "e8m0"}, TypeError, "dst is e8m0.*Pass one of"),
        ({"src": complex}, TypeError, "src is complex128"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=message):
        exact_data(**{"m": 1, "n": 1, "k": 1, **change})


def test_empty_matrices_cost_nothing_however_long_the_sum():
    a, b = exact_data(0, 0, 2**40)
    assert (a.shape, b.shape) == ((0, 2**40), (2**40, 0))
