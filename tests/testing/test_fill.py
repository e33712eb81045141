"""`fill_config` is benchdnn's fill, whose sums are only likely to be exact."""

from dataclasses import asdict

import numpy as np
import pytest

from tests.support import TYPES
from tilebook.testing import exact_data, fill_config


def test_every_fill_that_onednn_printed(golden):
    lines = golden("fill.jsonl")
    assert lines
    for line in lines:
        types = (line[f"{kind}_dtype"] for kind in ("src", "wei", "dst"))
        fill = asdict(fill_config(*types, line["k"], bias=line["bias_dtype"]))
        wanted = {key: line[key] for key in fill}
        assert fill == {k: tuple(v) if "range" in k else v for k, v in wanted.items()}


@pytest.mark.parametrize(
    ("problem", "ranges", "safe_n_acc", "density"),
    [
        (("f32", "f32", "f32", 4096), ((-64, 64), (-128, 128)), 2048, 0.5),
        (("f32", "f32", "bf16", 1), ((-64, 64), (-128, 128)), 0, None),
        (("f16", "f16", "f16", 0), ((-4, 4), (-2, 2)), 256, 1),
        (("u8", "s8", "s8", 64), ((0, 8), (-4, 4)), 4, 3 / 16),
        (("s8", "s8", "s32", 2**21), ((-4, 4), (-4, 4)), 2**20, 0.5),
        (("f8_e4m3", "f8_e5m2", "f8_e4m3", 96), ((-2, 2), (-1, 1)), 8, 0.25),
        (("u8", "u8", "s32", 8), ((0, 1), (0, 138)), 121574, 1),
        ((np.uint8, "uint8", "u8", 192), ((0, 1), (0, 8)), 32, 0.5),
    ],
)
def test_cases_worked_out_from_the_rule(problem, ranges, safe_n_acc, density):
    fill = fill_config(*problem)
    assert (fill.src_range, fill.wei_range) == ranges
    assert (fill.safe_n_acc, fill.density) == (safe_n_acc, density)


def test_only_an_unsigned_bias_has_another_range():
    assert fill_config("u8", "s8", "u8", 1).bias_range == (-8, 8)
    assert fill_config("u8", "s8", "s8", 1, bias="u8").bias_range == (0, 8)


def test_its_sums_can_round_where_those_of_exact_data_cannot():
    def rounded(a, b):
        sums = a.astype(float) @ b.astype(float)
        return (sums.astype(TYPES["f8_e5m2"]).astype(float) != sums).sum()

    types = {"src": "f8_e5m2", "wei": "f8_e5m2", "dst": "f8_e5m2"}
    fill, random = fill_config(**types, k=64), np.random.default_rng(0)
    a = random.integers(*fill.src_range, (64, 64), endpoint=True)
    a *= random.random(a.shape) < fill.density
    b = random.integers(*fill.wei_range, (64, 64), endpoint=True)
    assert rounded(a, b)
    assert not rounded(*exact_data(64, 64, 64, **types))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("s32", "s8", "s32", 1), "src is s32.*use exact_data"),
        (("s8", "s4", "s32", 1), "wei is s4"),
        (("s8", "s8", "f64", 1), "dst is f64"),
        (("s8", "s8", "s8", -1), "k=-1"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        fill_config(*arguments)
