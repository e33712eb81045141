"""``tilebook log`` on real logs, as people save them, and on files that are no logs."""

import gzip
import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from tilebook.cli import main

LOGS = Path(__file__).parents[2] / "book" / "logs"
NCHW = LOGS / "nchw-16.txt"
HEADER = b"mkldnn_verbose,info,Detected ISA is Intel AVX2\n"


@pytest.fixture
def log(capsys, tmp_path):
    def run(source, *options, status=0):
        if isinstance(source, bytes):
            (tmp_path / "log").write_bytes(source)
            source = tmp_path / "log"
        assert main(["log", str(source), *options]) == status
        out, err = capsys.readouterr()
        assert not (out if status else err)
        return out or err

    return run


@pytest.mark.parametrize(
    ("name", "activations", "topics"),
    [
        ("nchw-16", 39, ["channels_last"]),
        ("channels_last-16", 0, []),
        ("channels_last-1", 0, ["weights"]),
    ],
)
def test_a_resnet_under_pytorch(log, name, activations, topics):
    path = LOGS / f"{name}.txt"
    calls = [row.split(",") for row in path.read_text().splitlines() if ",exec," in row]
    share = sum(float(c[-1]) for c in calls if c[5] == "reorder")
    share /= sum(float(c[-1]) for c in calls)
    assert "CONVOLUTION TAKES" in log(path)
    found = json.loads(log(path, "--json"))
    assert found["format_version"] == 1
    assert found["reorders"]["share"] == pytest.approx(share)
    assert found["reorders"]["activations"]["calls"] == activations
    assert found["reorders"]["weights"]["calls"] == 20  # one for each convolution
    assert [piece["topic"] for piece in found["advice"]] == topics


@pytest.mark.parametrize(
    ("name", "topics"),
    [("grouped-nchw", ["general", "copy"]), ("see", ["weights", "channels_last"])],
)
def test_the_advice_that_the_book_speaks_of(log, name, topics):
    found = json.loads(log(LOGS / f"{name}.txt", "--json"))
    assert [piece["topic"] for piece in found["advice"]][:2] == topics
    assert found["distinct_calls"][0]["command"]


def test_top_cuts_the_tables_and_says_so(log):
    shapes = json.loads(log(NCHW, "--json", "--top=1"))["distinct_calls"]
    text = log(NCHW, "--top=1")
    assert shapes[0]["problem"] in text
    assert shapes[1]["problem"] not in text
    assert f"and {len(shapes) - 1} more" in text
    assert "--top is 0" in log(NCHW, "--top=0", status=2)


@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r").rstrip(),
        lambda data: data.replace(b"\n", b" \t\n\n    "),
        lambda data: data.replace(b"\n", b"\ncaf\xe9 \0\n 40%|##\r12:00:01, rank 0: "),
        lambda data: data.replace(b"\n", b"\x1b[0m\n\x1b[32m"),
        lambda data: data.replace(
            b"convolution", b"\x1b[01;31m\x1b[Kconvolution\x1b[m"
        ),
        lambda data: "\n".join(
            json.dumps({"log": line, "stream": "stdout"})
            for line in data.decode().splitlines(keepends=True)
        ).encode(),
        lambda data: json.dumps({"text": data.decode().splitlines(True)}).encode(),
    ],
)
def test_a_log_as_people_save_it(log, save):
    clean = json.loads(log(NCHW, "--json"))
    saved = json.loads(log(save(NCHW.read_bytes()), "--json"))
    assert saved | {"lines": None} == clean | {"lines": None}


def test_standard_input(log):
    command = [sys.executable, "-m", "tilebook", "log", "-"]
    assert subprocess.check_output(command, input=NCHW.read_text(), text=True) == log(
        NCHW
    )


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "ONEDNN_VERBOSE=1 python"),
        (b"Epoch 1\n", "ONEDNN_VERBOSE=1 python"),
        (NCHW.read_text().encode("utf-16"), "save it as UTF-8"),
        (gzip.compress(NCHW.read_bytes()), "unpack it"),
        (b"\ndnnl_verbose,exec,cpu\x1b[2J", "Line 2: no time"),
        (HEADER + b"dnnl_verbose,exec,cpu,reorder", "none of the calls"),
        (
            HEADER + b"mkldnn_verbose,exec,reorder,jit,undef,in:f32_nc,num:1,1x8,1",
            "too old",
        ),
        (NCHW.read_bytes().replace(b",", b"\t"), "spreadsheet"),
    ],
    ids=[
        "empty",
        "other output",
        "utf-16",
        "gzip",
        "cut short",
        "header",
        "0.x",
        "tabs",
    ],
)
def test_a_file_with_nothing_to_read(log, data, words):
    message = log(data, status=2)
    assert words in message
    assert "\x1b" not in message


def test_a_missing_file_and_a_folder(log, tmp_path):
    for path in (tmp_path / "missing", tmp_path):
        assert f"cannot read {path}" in log(path, status=2)


def test_an_escape_code_in_a_name_does_not_reach_the_terminal(log, tmp_path):
    assert "\\x1b[2J" in log(tmp_path / "a\x1b[2J", status=2)


def test_damaged_bytes_give_a_report_or_our_own_error(capsys, tmp_path):
    rng, path = random.Random(3), tmp_path / "log"
    lines = NCHW.read_bytes().splitlines(keepends=True)
    statuses = set()
    for _ in range(150):
        data = bytearray(b"".join(rng.sample(lines, 2)))
        for _ in range(rng.randrange(20)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        path.write_bytes(data)
        statuses.add(main(["log", str(path)]))
        error = capsys.readouterr().err
        assert not error or str(path) in error
    assert statuses == {0, 2}
