"""Pictures are well-formed, say what they should, and stay small."""

import colorsys
import math
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from tilebook.svg import Arrow, Cell, Row, draw_layout, draw_rows

NS = {"": "http://www.w3.org/2000/svg"}


def row_major(shape, **kwargs):
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return draw_layout(
        "title",
        shape,
        math.prod(shape),
        lambda at: sum(i * s for i, s in zip(at, strides, strict=True)),
        lambda place: tuple(
            place // s % n for s, n in zip(strides, shape, strict=True)
        ),
        **kwargs,
    )


def cells(svg):
    """(text, paint, hatched) for each cell, in the order of drawing."""
    return [
        (
            g.findtext("text", "", NS),
            g.find("rect", NS).get("fill"),
            g.find("path", NS) is not None,
        )
        for g in ElementTree.fromstring(svg).findall("g", NS)
    ]


def words(svg):
    return " ".join(t.text for t in ElementTree.fromstring(svg).findall("text", NS))


def test_an_element_looks_the_same_in_both_halves():
    # A 2x2 matrix by columns, with one place of padding after each column.
    memory = [(0, 0), (1, 0), None, (0, 1), (1, 1), None]
    drawn = cells(draw_layout("t", (2, 2), 6, memory.index, memory.__getitem__))
    grid, strip = drawn[:4], drawn[4:]
    assert [text for text, _, _ in grid] == ["0", "3", "1", "4"]
    assert grid == [strip[0], strip[3], strip[1], strip[4]]
    assert grid[0][1] == grid[1][1] != grid[2][1]
    assert [hatched for _, _, hatched in strip] == [at is None for at in memory]


def test_values_replace_offsets():
    svg = row_major((2,), value=lambda at: "xy"[at[0]])
    assert [text for text, _, _ in cells(svg)] == ["x", "y", "x", "y"]


@pytest.mark.parametrize("size", [1, 2, 5, 10**6])
@pytest.mark.parametrize("rank", range(13))
def test_any_shape_fits_a_phone(rank, size):
    svg = row_major((size,) * rank)
    root = ElementTree.fromstring(svg)
    assert root.get("role") == "img"
    assert root.get("aria-label").startswith("title")
    assert float(root.get("viewBox").split()[2]) <= 440
    assert 2 <= len(cells(svg)) <= 512
    assert ("only" in words(svg)) == (len(cells(svg)) < 2 * size**rank)


def test_a_wide_picture_does_not_shrink_its_letters_below_10_pixels():
    root = ElementTree.fromstring(draw_rows("", [Row("", [Cell("-0.125")] * 16)]))
    narrowest = int(re.search(r"min-width:(\d+)px", root.get("style"))[1])
    scale = narrowest / float(root.get("viewBox").split()[2])
    assert 10 <= scale * float(root.get("font-size")) < 10.1


@pytest.mark.parametrize("label", ["-0.5", "-0.1234", "1" * 15])
def test_long_labels_get_wide_cells_and_not_small_letters(label):
    svg = draw_layout("", (16,), 16, sum, lambda i: (i,), lambda _: label)
    assert set(re.findall(r'font-size="(.*?)"', svg)) == {"11"}


@pytest.mark.parametrize(("page", "ink"), [("ffffff", "222832"), ("14181e", "ced6dd")])
def test_text_is_legible_on_every_colour(page, ink):
    def luminance(rgb):
        linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722]

    page, ink = (np.array(list(bytes.fromhex(code))) / 255 for code in (page, ink))
    svg = draw_rows("", [Row("", [Cell("x", colour) for colour in range(360)])])
    for rect in ElementTree.fromstring(svg).findall("g/rect", NS):
        hue, saturation, lightness = map(int, re.findall(r"\d+", rect.get("fill")))
        paint = colorsys.hls_to_rgb(hue / 360, lightness / 100, saturation / 100)
        ground = page + (paint - page) * float(rect.get("fill-opacity"))
        dark, light = sorted([luminance(ground), luminance(ink)])
        assert (light + 0.05) / (dark + 0.05) >= 4.5


def test_a_huge_layout_is_asked_about_a_corner_only():
    asked = []
    svg = row_major((10**9,) * 4, value=lambda at: asked.append(at) or "0")
    assert len(asked) <= 512
    assert "only a corner" in words(svg)


@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 10**12, 2)])
def test_an_empty_shape_says_so(shape):
    svg = row_major(shape)
    assert cells(svg) == []
    assert "No elements" in words(svg)


def test_all_text_is_escaped():
    text = '<b a="&">'
    for svg in (
        draw_layout(text, (), 1, lambda at: 0, lambda place: (), lambda at: text),
        draw_rows(text, [Row(text, [Cell(text, hint=text + "\0")])]),
    ):
        assert "<b " not in svg
        assert cells(svg)[0][0] == text
        assert ElementTree.fromstring(svg).get("aria-label").startswith(text)


def test_arrows_join_the_cells_they_name():
    rows = [Row("", [Cell("a"), None, Cell("b")]), Row("", [Cell("b"), Cell("a")])]
    root = ElementTree.fromstring(draw_rows("", rows, [Arrow((0, 2), (1, 0))]))
    corners = [g.get("transform")[10:-1].split() for g in root.findall("g", NS)]
    start, end = root.find("path", NS).get("d").split("M")[1].split("L")
    start, end = np.array([start.split(), end.split()], float)
    source, target = np.array(corners[1:3], float)
    assert start == pytest.approx(source + np.array([12, 24]), abs=2)
    assert end == pytest.approx(target + np.array([12, 0]), abs=2)


def test_long_rows_wrap_and_groups_are_framed():
    root = ElementTree.fromstring(draw_rows("", [Row("", [Cell()] * 10, 3)], wrap=8))
    widths = [float(frame.get("width")) / 24 for frame in root.findall("rect", NS)]
    assert widths == [3, 3, 2, 1, 1]


@pytest.mark.parametrize(
    "arrow", [Arrow((0, 1), (1, 0)), Arrow((0, 0), (2, 0)), Arrow((0, 0), (0, 0))]
)
def test_an_arrow_to_nowhere_is_refused(arrow):
    with pytest.raises(ValueError, match="row"):
        draw_rows("", [Row("", [Cell()])] * 2, [arrow])


def test_a_picture_shows_itself_in_a_notebook():
    svg = draw_rows("nothing", [])
    assert svg._repr_html_() == svg
    assert "<svg" not in repr(svg)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Cell(3), "text must be a string, not 3"),
        (lambda: Cell("a", "red"), "colour must be an integer or None, not 'red'"),
        (lambda: Cell(hint=None), "hint must be a string"),
        (lambda: Row([Cell()], "a"), "label must be a string"),
        (lambda: Row("", ["a"]), "list of Cell objects, but it holds 'a'"),
        (lambda: Row("", map(Cell, "ab")), "cells must be a list of Cell objects"),
        (lambda: Row("", [], group=-1), "group is -1"),
        (lambda: Arrow(0, 1), "source must be two integers"),
        (lambda: Arrow((0, 0), (1, 0.5)), "target must be two integers"),
        (lambda: draw_rows([], []), "title must be a string"),
        (lambda: draw_rows("", Row("", [])), "rows must be a list of Row objects"),
        (lambda: draw_rows("", [], [(0, 1)]), "arrows must be a list of Arrow"),
        (lambda: draw_rows("", [], wrap=0), "wrap is 0"),
        (lambda: draw_rows("", [], wrap=2.5), "wrap must be an integer"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_numpy_integers_serve_as_colours_and_places():
    def picture(one):
        rows = [Row("", [Cell("a", 200 * one)], one)] * 2
        return draw_rows("", rows, [Arrow((0, 0), (one, 0))], wrap=one)

    assert picture(np.int64(1)) == picture(1)
