"""Any text is a tag that round-trips, or gets our error with a tag that works."""

import random
import re

import numpy as np
import pytest

import tilebook as tb
from tests.core.pasted import PASTED
from tests.faults import assert_ours
from tests.support import THOROUGH
from tilebook.core import tags

SEEDS = {
    1: ["a", "x", "X8x", "A4a"],
    2: ["ba", "nc", "AB8b16a2b"],
    3: ["axb", "aBx16b", "tnc"],
    4: ["nChw16c", "hwio", "OhwI24o", "OIhw4i16o4i"],
    5: ["gIOhw2i8o16i2o", "aBCde16c16b"],
    12: ["abcdefghijkL2l"],
}
PIECES = [
    *"abclmxABCLXnhwoigNOI0189 _-.\n\0\xb2\u0663\u0130\u212a\ud800",
    *("", "16b", "0a", "007c", "9" * 30, "9" * 120, "9" * 5000, "2a" * 13, "any"),
]


def check_tag(tag, shape):
    """Whether it was accepted."""
    try:
        layout = tb.Layout(shape, tag)
    except ValueError as error:
        assert_ours(error)
        hints = str(error).rpartition("Did you mean ")[2]
        for hint in re.findall(r"'(\w*)'", hints) if hints.endswith("?") else ():
            tags.parse(hint, tuple(shape))
        return False
    assert tb.Layout(shape, layout.tag) == layout
    if layout.span:
        last = tuple(size - 1 for size in shape)
        assert layout.index(layout.offset(last)) == last
    return True


def test_fuzzed_tags_raise_only_our_errors():
    rng, accepted = random.Random(5), []
    for _ in range(20_000 if THOROUGH else 300):
        rank = rng.choice(list(SEEDS))
        tag = rng.choice(SEEDS[rank])
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(tag) + 1)
            tag = tag[:at] + rng.choice(PIECES) + tag[at + rng.randrange(2) :]
        rank = rng.choice([rank, rank, rank, rng.randrange(13)])
        accepted.append(check_tag(tag, rng.choices([0, 1, 2, 3, 17], k=rank)))
    assert 0.2 < np.mean(accepted) < 0.8


def test_a_leak_would_be_noticed(monkeypatch):
    """The parser wraps what it catches, so a leak comes dressed as our own error."""
    monkeypatch.setattr(tags, "_axis_names", int)
    tags._parse.cache_clear()
    with pytest.raises(AssertionError, match=r"only repeats.*invalid literal"):
        check_tag("ab", (2, 3))
    monkeypatch.setattr(tags, "parse", lambda *_: int("ab"))
    with pytest.raises(AssertionError, match="not raised by tilebook"):
        check_tag("ab", (2, 3))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *((typed, "nChw16c") for typed in ("nchw16c", "NCHW16C")),
        ("oihw16i16o", "OIhw16i16o"),
        ("NHWC", "nhwc"),
        ("channels_last", "nhwc"),
        ("f32::blocked:aBcd16b::f0", "aBcd16b"),
        *((typed, None) for typed in ("aBcd16c", "abcd16c", "nChw", "nChw16", "nhw")),
        *((typed, None) for typed in ("nChw16h", "channel", "any", "ncdhw")),
    ],
)
def test_a_tag_is_suggested_only_if_no_other_can_be_meant(typed, meant):
    with pytest.raises(ValueError, match="does not fit") as caught:
        tb.Layout((2, 17, 5, 4), typed)
    suggested = re.findall(r"Did you mean '(.*)'", str(caught.value))
    assert suggested == ([meant] if meant else [])


@pytest.mark.parametrize(("text", "rank", "tag"), PASTED)
def test_a_pasted_tag_is_unwrapped(text, rank, tag):
    assert tags.unwrap(text, rank).tag == tag


def test_unwrapping_keeps_every_name_of_onednn(golden):
    names = list(golden("tags.json"))
    assert [tags.unwrap(name, 4).tag for name in names] == names
