"""The laws of a layout, checked against the reference and against oneDNN's records."""

from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilebook as tb
import tilebook_reference as ref
from tilebook.testing._strategies import blocked, shapes, strided

SMALL = shapes(room=200)


def offsets(layout):
    return [layout.offset(index) for index in np.ndindex(*layout.shape)]


def test_the_running_example():
    layout = tb.Layout((2, 17, 5, 4), "nChw16c")
    assert layout.shape == (2, 17, 5, 4)
    assert layout.padded_shape == (2, 32, 5, 4)
    assert layout.strides == (640, 320, 64, 16)
    assert layout.inner_blocks == ((1, 16),)
    assert (layout.tag, layout.span) == ("aBcd16b", 1280)
    assert layout.offset((1, 16, 0, 1)) == 976
    assert (layout.index(976), layout.index(977)) == ((1, 16, 0, 1), None)


def test_every_name_of_onednn_resolves(golden):
    names = golden("tags.json")
    assert len(names) == 1671
    for name, tag in names.items():
        rank = len({c for c in tag.lower() if c.isalpha()})
        assert tb.Layout((3,) * rank, name).tag == tag


def test_descriptors_of_onednn(golden):
    for line in golden("layouts.jsonl"):
        layout = tb.Layout(line["shape"], line["tag"])
        assert list(layout.padded_shape) == line["padded_dims"], line
        assert list(layout.strides) == line["strides"], line
        assert list(map(list, layout.inner_blocks)) == line["inner_blocks"], line
        assert 4 * layout.span == line["size"], line


@pytest.mark.parametrize(
    ("name", "rank", "tag"),
    [
        ("x", 1, "a"),
        ("nhwc", 4, "acdb"),
        ("hwio", 4, "cdba"),
        ("gOIhw16i16o", 5, "aBCde16c16b"),
        ("abx", 4, "abcd"),
        ("abx", 1, "a"),
        ("axb", 5, "acdeb"),
        ("axb", 2, "ab"),
        ("aBx16b", 3, "aBc16b"),
    ],
)
def test_aliases(name, rank, tag):
    assert tb.Layout((33,) * rank, name).tag == tag


@given(st.data())
def test_offset_and_index_agree_with_the_reference(data):
    shape = data.draw(SMALL)
    format = data.draw(blocked(shape))
    layout = tb.Layout(shape, format.tag)
    numbers = np.arange(1, prod(shape) + 1).reshape(shape)
    buffer = ref.block(numbers, format.order, format.blocks)
    assert layout.span == buffer.size
    assert buffer[offsets(layout)].tolist() == numbers.ravel().tolist()
    for offset in range(0, layout.span, layout.span // 300 | 1):
        index = layout.index(offset)
        assert buffer[offset] == (0 if index is None else numbers[index])


@given(st.data())
def test_a_view_counts_from_its_lowest_element(data):
    shape = data.draw(shapes(room=200, empty=False))
    strides = data.draw(strided(shape)).strides
    layout = tb.Layout.from_strides(shape, strides)
    places = [int(np.dot(index, strides)) for index in np.ndindex(*shape)]
    assert offsets(layout) == [place - min(places) for place in places]
    assert layout.span == max(places) - min(places) + 1
    owners = dict(zip(offsets(layout), np.ndindex(*shape), strict=True))
    for offset in range(0, layout.span, layout.span // 300 | 1):
        assert layout.index(offset) == owners.get(offset)


@given(st.data())
def test_same_memory_means_the_same_offsets(data):
    lengths = st.sampled_from([1, 2, 4, 6])
    shape = tuple(data.draw(st.lists(lengths, min_size=1, max_size=3)))
    a, b = (tb.Layout(shape, data.draw(blocked(shape)).tag) for _ in range(2))
    assert a.same_memory(b) == (a.span == b.span and offsets(a) == offsets(b))


def test_an_axis_of_one_has_no_place_in_the_order():
    nchw, nhwc = (tb.Layout((2, 1, 3, 4), tag) for tag in ("nchw", "nhwc"))
    assert nchw.same_memory(nhwc)
    assert not tb.Layout((2, 2, 3, 4), "nchw").same_memory(
        tb.Layout((2, 2, 3, 4), "nhwc")
    )


def test_only_dense_strides_have_a_tag():
    assert tb.Layout.from_strides((2, 3), (1, 2)).tag == "ba"
    for strides in [(10, 2), (4, 1), (3, -1), (0, 1)]:
        assert tb.Layout.from_strides((2, 3), strides).tag is None


def test_empty_and_scalar_layouts():
    assert tb.Layout((2, 0, 3), "aBc8b").span == 0
    assert tb.Layout.from_strides((), ()).span == 1
    assert tb.Layout.from_strides((), ()).offset(()) == 0


def test_a_layout_is_a_value():
    a, b = tb.Layout((2, 3, 4, 5), "nhwc"), tb.Layout([2, 3, 4, 5], "acdb")
    assert len({a, b, tb.Layout((2, 3, 4, 5), "nchw")}) == 2
    with pytest.raises(AttributeError):
        a.shape = (1, 1, 1, 1)


@pytest.mark.parametrize(
    "tag", ["", "aab", "abd", "aBc", "abc8b", "aBc0b", "aBc8", "aBc8c", "aBc8B", "a bc"]
)
def test_a_malformed_tag(tag):
    with pytest.raises(ValueError, match="tag"):
        tb.Layout((2, 3, 4), tag)


@pytest.mark.parametrize(("typo", "meant"), [("nchw16c", "nChw16c"), ("nhcww", None)])
def test_a_mistyped_tag_gets_a_suggestion_only_if_it_has_one_reading(typo, meant):
    with pytest.raises(ValueError, match=typo) as caught:
        tb.Layout((2, 3, 4, 5), typo)
    _, _, suggestion = str(caught.value).partition("Did you mean")
    assert meant in suggestion if meant else not suggestion


def test_a_tag_of_the_wrong_rank():
    with pytest.raises(ValueError, match=r"(?s)nchw.*\(2, 3\)"):
        tb.Layout((2, 3), "nchw")


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda: tb.Layout((2, -1), "ab")),
        (TypeError, lambda: tb.Layout((2, 1.5), "ab")),
        (TypeError, lambda: tb.Layout((2, 3), 7)),
        (ValueError, lambda: tb.Layout.from_strides((2, 3), (1,))),
        (ValueError, lambda: tb.Layout((2, 3), "ab").offset((1,))),
        ((ValueError, IndexError), lambda: tb.Layout((2, 3), "ab").offset((2, 0))),
        ((ValueError, IndexError), lambda: tb.Layout((2, 3), "ab").index(6)),
    ],
)
def test_bad_arguments(error, call):
    with pytest.raises(error):
        call()
