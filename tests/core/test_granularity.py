"""The three spellings of a granularity agree, and answer oneDNN's questions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilebook as tb
from tilebook.testing._quant_strategies import blocks
from tilebook.testing._strategies import shapes


@given(shapes(empty=False), st.data())
def test_mask_and_groups_give_the_same_granularity_back(shape, data):
    g = tb.Granularity(shape, block=data.draw(blocks(shape)))
    again = tb.Granularity(shape, mask=g.mask, groups=g.groups)
    assert (again, again.grid, hash(again)) == (g, g.grid, hash(g))
    assert tb.Granularity(shape, block=g.block) == g


@pytest.mark.parametrize(
    ("how", "grid", "mask", "groups", "group", "group_axis"),
    [
        ({}, (1, 1, 1), 0, None, 1, None),
        ({"axis": -1}, (1, 1, 80), 4, None, 1, None),
        ({"axis": (0, 2)}, (2, 1, 80), 5, None, 1, None),
        ({"mask": 6, "groups": (32, 1)}, (1, 2, 80), 6, (32, 1), 32, 1),
        ({"block": (1, 1, 32)}, (2, 64, 3), 7, (1, 32), 32, 2),
        ({"block": (None, 32, 32)}, (1, 2, 3), 6, (32, 32), 32, 1),
    ],
)
def test_known_answers(how, grid, mask, groups, group, group_axis):
    g = tb.Granularity((2, 64, 80), **how)
    assert (g.grid, g.mask, g.groups) == (grid, mask, groups)
    assert (g.count, g.group) == (grid[0] * grid[1] * grid[2], group)
    assert g.group_axis == group_axis
