"""The page of limits has the code's numbers, and each call works up to its limit."""

import re
from pathlib import Path

import numpy as np
import pytest

import tilebook as tb
from tests.faults import assert_ours
from tilebook.api import brgemm, concat
from tilebook.core import arguments, chain, granularity, layout, spec, tags, threads
from tilebook.formats.benchdnn import cases, drivers, words
from tilebook.formats.onednn_log import records, tally
from tilebook.problems import attention, conv, product
from tilebook.svg.layout import MAX_CELLS
from tilebook.viz.explorers._layouts import _MAX_PLACES_LOG2

PAGE = Path(__file__).parents[1] / "book" / "api" / "limits.md"
IN_CODE = {
    "Axes of a tensor": tags.MAX_RANK,
    "Elements of a tensor": layout.MAX_ELEMENTS,
    "Characters in a tag": tags.MAX_TAG_LENGTH,
    "Blocks in a tag": tags.MAX_BLOCKS,
    "Size of a block that shares a scale": granularity.MAX_SIZE,
    "Post-ops in a call": chain.MAX_POST_OPS,
    "Inputs of a concat": concat.MAX_INPUTS,
    "Blocks in a list for brgemm": brgemm.MAX_BLOCKS,
    "Stride, dilation or padding of a convolution": conv.MAX_STEP - 1,
    "Products in one sum": product.MAX_SUM,
    "Length along K between two scales of an integer product": product.MAX_GROUP,
    "Features of a head in attention": attention.MAX_FEATURES,
    "Elements of an `out` whose axes interleave": spec.MAX_INTERLEAVED,
    "Guesses of `Layout.index` where axes interleave or overlap": layout.MAX_GUESSES,
    "Bits of any integer argument": arguments.MAX_BITS,
    "Threads": threads.MAX_THREADS,
    "Elements drawn in each half of a layout's picture": MAX_CELLS,
    "Places of an explorer's layout": 2**_MAX_PLACES_LOG2,
    "Cases in a benchdnn command": cases.MAX_CASES,
    "Characters in its batch files": words.MAX_CHARACTERS,
    "Inclusions of batch files": words.MAX_INCLUDES,
    "Depth of inclusion": words.MAX_DEPTH,
    "Characters in a word of a batch file": words.MAX_WORD,
    "Elements in the tensors of a case": drivers.MAX_ELEMENTS,
    "Characters in a record of a log": records.MAX_LINE,
    "Distinct calls kept from a log": tally.MAX_CASES,
}


def number(text):
    if power := re.fullmatch(r"2\{sup\}`(\d+)`( \u2212 1)?", text):
        return 2 ** int(power[1]) - bool(power[2])
    return int(text.replace(",", ""))


def test_the_page_has_the_numbers_of_the_code():
    rows = re.findall(r"^\| (.+?) \| (.+?) \|", PAGE.read_text("utf-8"), re.MULTILINE)
    assert {what: number(n) for what, n in rows if what != "What"} == IN_CODE


ONE = tb.asarray(np.ones((1, 1), "f4"))
CUBE = ONE[None]
SLOW = {"backend": "reference"}  # it compiles nothing


def integer_product(group):
    a = tb.asarray(np.ones(group + 1, "i1"), tb.Quant([1, 2], block=(group,)))
    return tb.matmul(a, a, **SLOW)


def interleaved(count):
    """Two rows: at the even offsets, and at the odd ones from 3."""
    out = tb.empty(tb.Layout.from_strides((2, -(-count // 2)), (3, 2)), "u8")
    return tb.plan(tb.reorder, np.broadcast_to(np.uint8(1), out.shape), out=out, **SLOW)


def with_threads(n):
    before = tb.get_num_threads()
    tb.set_num_threads(n)
    tb.set_num_threads(before)


# A call that takes so many, and the argument that its error names.
CALLS = {
    "Axes of a tensor": (lambda n: tb.asarray(np.ones([1] * n)), "shape"),
    "Elements of a tensor": (lambda n: tb.Layout((n,)), "shape"),
    "Blocks in a tag": (lambda n: tb.Layout((3,), "A" + "2a" * n), "tag"),
    "Size of a block that shares a scale": (lambda n: tb.Quant(1, block=[n]), "block"),
    "Post-ops in a call": (
        lambda n: tb.reorder(ONE, post_ops=[tb.Eltwise("abs")] * n, **SLOW),
        "post_ops",
    ),
    "Inputs of a concat": (lambda n: tb.concat([ONE] * n, **SLOW), "xs"),
    "Blocks in a list for brgemm": (
        lambda n: tb.brgemm([ONE] * n, [ONE] * n, **SLOW),
        "a_blocks",
    ),
    "Stride, dilation or padding of a convolution": (
        lambda n: tb.conv(CUBE, CUBE, dilation=n, **SLOW),
        "dilation",
    ),
    "Length along K between two scales of an integer product": (
        integer_product,
        "scales",
    ),
    "Bits of any integer argument": (
        lambda n: tb.testing.exact_data(1, 1, 1, seed=2**n - 1, **F32),
        "seed",
    ),
    "Threads": (with_threads, "n="),
}
F32 = dict.fromkeys(("src", "wei", "dst"), "f32")


@pytest.mark.parametrize("what", CALLS)
def test_the_limit_is_taken_and_one_more_is_refused(what):
    (call, argument), most = CALLS[what], IN_CODE[what]
    call(most)
    with pytest.raises(ValueError, match=argument) as caught:
        call(most + 1)
    assert_ours(caught.value)
    message = str(caught.value).replace(",", "")
    assert str(most + 1) in message
    assert re.search(r"\. (Pass|Use|Merge|Split|Join|Did you mean) ", message)


@pytest.mark.parametrize(
    ("primitive", "shapes", "argument"),
    [
        (tb.matmul, lambda n: [(1, n), (n, 1)], "a"),
        (tb.brgemm, lambda n: [(n, 1, 1), (n, 1, 1)], "a_blocks"),
        (tb.conv, lambda n: [(1, 1, n), (1, 1, n)], "w"),
    ],
)
def test_a_sum_is_taken_up_to_the_limit(primitive, shapes, argument):
    def plan(n, **options):
        operands = (np.broadcast_to(np.float32(1), shape) for shape in shapes(n))
        return tb.plan(primitive, *operands, **options)

    plan(product.MAX_SUM, **SLOW)
    with pytest.raises(ValueError, match=rf"this {argument}, .* {2**28 + 1} .* Split"):
        plan(product.MAX_SUM + 1)


def test_a_tag_that_is_too_long():
    with pytest.raises(ValueError, match=r"tag 'aaa.* 129 characters.* 128\. Pass"):
        tb.Layout((2,), "a" * 129)


def test_an_interleaved_out_is_checked_up_to_the_limit():
    interleaved(1000)
    with pytest.raises(ValueError, match=rf"out has .* not {2**22 + 2}\. Pass"):
        interleaved(spec.MAX_INTERLEAVED + 1)


@pytest.mark.parametrize("shape", [(2**56,), (2**28, 2**28), (16,) * 12, (17, 17)])
def test_a_picture_asks_for_a_corner_only(shape):
    from tilebook.svg import draw_layout

    drawn, offsets, indices = tb.Layout(shape), set(), set()
    draw_layout(
        "",
        shape,
        drawn.span,
        lambda at: offsets.add(at) or drawn.offset(at),
        lambda place: indices.add(place) or drawn.index(place),
    )
    assert 0 < len(offsets) <= MAX_CELLS
    assert 0 < len(indices) <= MAX_CELLS
