"""Finding the inner loop in the assembly of each architecture."""

import numpy as np
import pytest

import tilebook as tb
from book import assembly

LISTING = """sweep:
{label}1:
\t{step}
\t{jump}{label}1
{label}2: {comment}
\t.p2align 4
\t{multiply}
\t{step}
\t{jump}{label}2
\t{multiply}
\t{jump}{label}1
"""


@pytest.mark.parametrize(
    ("label", "comment", "multiply", "step", "jump"),
    [
        (".LBB0_", "", "vfmadd231ps %ymm1, %ymm2, %ymm3", "decq %rax", "jne\t"),
        (".LBB0_", "", "fmla v0.4s, v1.4s, v2.s[0]", "subs x8, x8, #1", "b.ne\t"),
        ("LBB0_", "; Loop", "fmla.4s v0, v1, v2[0]", "sub x8, x8, #1", "cbnz\tx8, "),
    ],
)
def test_the_loop_that_multiplies_is_found(label, comment, multiply, step, jump):
    listing = LISTING.format(
        label=label, comment=comment, multiply=multiply, step=step, jump=jump
    )
    back = f"{jump}{label}2".replace("\t", " ")
    assert assembly.busiest_loop(listing) == [multiply, step, back]


def test_a_real_loop_multiplies_for_each_register_of_sums():
    a = np.ones((12, 64), "f4"), np.ones((64, 64), "f4")
    tb.plan(tb.matmul, *a)  # a cell may be run twice
    tile = assembly.largest_tile(tb.matmul, *a)
    registers = tile.rows * tile.strips * tile.width // tile.dot.lanes
    assert assembly.multiplies(assembly.inner_loop(tile)) >= registers > 1
