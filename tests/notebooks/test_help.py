"""A stuck reader gets a hint, and then the solution, from `check` itself."""

import inspect
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.notebooks.pages import TEXTS, files
from tilebook import simd
from tilebook._notebooks import archive
from tilebook.testing import check
from tilebook.testing.exercises import hints, registry

HINTS = hints()


@pytest.fixture(autouse=True)
def converted_once(monkeypatch):
    monkeypatch.setattr(archive, "files", files)


def test_exercises_hints_and_solutions_pair_up():
    solved = {name.removesuffix(".py") for name in files("solutions")}
    assert set(registry()) == set(HINTS) == solved
    assert len(set(HINTS.values())) == len(HINTS)


@pytest.mark.parametrize("name", registry())
def test_a_hint_says_something_new_about_things_that_exist(name):
    hint, solution = HINTS[name], archive.solution(name)
    assert len(hint.split()) >= 15
    chapter = next(text for text in TEXTS.values() if f"check({name}, strict" in text)
    assert hint not in " ".join(chapter.split())
    lines = (line.strip().removeprefix("return ") for line in solution.splitlines())
    assert not [line for line in lines if len(line) > 12 and line in hint]
    parameters = inspect.signature(registry()[name].answer).parameters
    for code in re.findall("`(.+?)`", hint):
        for module, word in re.findall(r"(?:(np|simd)\.)?([A-Za-z]\w*)", code):
            known = dir({"np": np, "simd": simd}[module]) if module else parameters
            assert word in known, code


def follow(report, attempt):
    """Do what a report says, in its text and in its picture alike."""
    picture = ElementTree.fromstring(report._repr_html_())
    call = list(picture.iter("code"))[-1].text
    assert call in str(report)
    return eval(call, {"check": check, attempt.__name__: attempt})


@pytest.mark.parametrize("body", ["...", "return a < b"])
def test_each_report_leads_to_the_next(body):
    scope = {}
    exec(f"def same_places(shape, a, b): {body}", scope)
    first = check(attempt := scope["same_places"])
    assert (first.hint, first.solution) == (None, None)
    assert "solution" not in str(first)
    second = follow(first, attempt)
    assert (second.hint, second.solution) == (HINTS["same_places"], None)
    assert "axis of size 1" in second._repr_html_()
    third = follow(second, attempt)
    assert third.solution in str(third)
    assert third.solution in ElementTree.fromstring(third._repr_html_()).itertext()
    assert not third.ok
    exec(third.solution, scope)
    assert "tuck" not in str(check(scope["same_places"], strict=True))
    assert check(scope["same_places"]).next_step is None


def test_a_strict_check_offers_no_help():
    def untile(): ...

    with pytest.raises(AssertionError, match="not attempted") as raised:
        check(untile, strict=True)
    assert "show=" not in str(raised.value)
    with pytest.raises(ValueError, match="show=True is unknown"):
        check(untile, show=True)
