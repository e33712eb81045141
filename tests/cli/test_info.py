"""``tilebook info`` reports what is installed and what works."""

import re

import numpy as np

import tilebook as tb
from tilebook.cli import info, main


def report(capsys):
    assert main(["info"]) == 0
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_versions_threads_and_back_ends(capsys):
    lines = report(capsys)
    assert f"numpy {np.__version__}" in lines
    assert f"Threads {tb.get_num_threads()}" in lines
    back_ends = {line.split(" ")[0] for line in lines[lines.index("Back ends") :]}
    assert {"reference", "numba", "opencl"} <= back_ends


def test_what_is_missing_is_said(capsys, monkeypatch):
    monkeypatch.setattr(info, "_PACKAGES", ["no-such-package"])
    monkeypatch.setattr(info, "describe_backends", lambda: {"opencl": ["no", "device"]})
    monkeypatch.setattr(info.opencl, "inventory", list)
    lines = report(capsys)
    assert "no-such-package not installed" in lines
    assert lines[-2:] == ["opencl no", "device"]


def test_the_device_in_use_is_among_those_listed(capsys, opencl):
    lines = report(capsys)
    in_use = next(x for x in lines if x.startswith("opencl ")).removeprefix("opencl ")
    assert any(re.fullmatch(rf"\d+:\d+ {re.escape(in_use)}", line) for line in lines)
