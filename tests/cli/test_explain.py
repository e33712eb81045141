"""``tilebook explain`` tells the truth about a layout, and refuses bad input."""

import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import tilebook as tb
from tilebook.cli import main


@pytest.fixture
def explain(capsys):
    def run(*args):
        assert main(["explain", *args]) == 0
        return capsys.readouterr().out

    return run


def section(text, heading):
    found = next(part for part in text.split("\n\n") if part.startswith(heading))
    return [" ".join(line.split()) for line in found.splitlines()[1:]]


def test_a_blocked_layout_with_a_tail(explain):
    text = explain("nChw16c", "2x17x5x4")
    assert text.startswith("nChw16c is aBcd16b")
    assert section(text, "The tag")[1].endswith("axis 1: 2 blocks of 16 stride 320")
    assert section(text, "Size") == [
        "padded shape 2x32x5x4",
        "strides 640, 320, 64, 16",
        "values 680",
        "padding 600 (46.9% of the buffer)",
        "buffer 1280 (5120 bytes as f32)",
    ]
    assert section(text, "Start")[:2] == [
        "0-15 [0, 0:16, 0, 0]",
        "16-31 [0, 0:16, 0, 1]",
    ]


def test_padding_shows_in_memory(explain):
    assert section(explain("aB4b", "1x5"), "Start") == ["0-4 [0, 0:5]", "5-7 padding"]


@pytest.mark.parametrize(
    ("tag", "shape"),
    [
        ("a", (3,)),
        ("nhwc", (2, 1, 3, 1)),
        ("aBx16b", (2, 17, 3)),
        ("BA16b16a", (17, 33)),
        ("OIhw4i16o4i", (18, 19, 1, 2)),
    ],
)
def test_the_printed_formula_gives_every_offset(explain, tag, shape):
    (formula,) = section(explain(tag, str(shape)), "Offset")
    layout = tb.Layout(shape, tag)
    for at in np.ndindex(shape):
        assert eval(formula, dict(zip("abcd", at, strict=False))) == layout.offset(at)


@pytest.mark.parametrize(
    "shape",
    [["2X17"], ["2,17"], ["2", "17"], ["(2, 17)"], ["[2,", "17]"], [" 2 x 17 "]],
)
def test_ways_to_type_a_shape(explain, shape):
    assert explain("ab", *shape) == explain("ab", "2x17")


@pytest.mark.parametrize(
    ("pasted", "tag"),
    [("f32::blocked:aBcd16b::f0", "aBcd16b"), ("channels_last", "nhwc")],
)
def test_ways_to_type_a_tag(explain, pasted, tag):
    assert explain(pasted, "2x17x5x4") == explain(tag, "2x17x5x4")


def test_the_gaps_of_a_logged_tensor_are_not_passed_over(explain):
    assert "gaps, and the strides 8x1" in explain("f32::blocked:ab:8x1:f0", "2x3")


def test_empty_and_huge_shapes(explain):
    assert "the tensor is empty" in explain("aB8b", "0x3")
    assert "3221225472" in explain("ab", f"3x{2**30}")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        *((["ab", bad], "cannot read the shape") for bad in ("", "2x", "2xx3", "2x-3")),
        *((["ab", bad], "cannot read the shape") for bad in ("2.5x3", "(2,3", "ab")),
        (["nchw16c", "2x17x5x4"], "nChw16c"),
        (["nchw", "2x17"], "nchw"),
        (["f32:a:any:any::f0", "2x3"], "the format 'any' has no tag"),
        (["f32::blocked:ab::f0 f32::blocked:ba::f0", "2x3"], "'ab' and 'ba'"),
        (["ab", "2x3", "--svg", "."], "cannot write"),
    ],
)
def test_bad_input_gets_a_message_and_status_2(capsys, args, message):
    assert main(["explain", *args]) == 2
    out, err = capsys.readouterr()
    assert out == ""
    assert message in err


def test_svg_is_a_standalone_file(explain, tmp_path):
    explain("nChw8c", "1x3x2x2", "--svg", str(tmp_path / "layout.svg"))
    root = ElementTree.parse(tmp_path / "layout.svg").getroot()
    assert root.tag == "{http://www.w3.org/2000/svg}svg"
    assert "nChw8c" in root.get("aria-label")


@pytest.mark.parametrize(("args", "status"), [([], 0), (["explain", "ab", "two"], 2)])
def test_as_a_program(args, status):
    command = [sys.executable, "-m", "tilebook", *args]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status
    assert "explain" in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
