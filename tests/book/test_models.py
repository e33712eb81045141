"""Chapters get a model from a hub, or its recorded results under a note."""

import re
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import ml_dtypes
import numpy as np
import pytest
from huggingface_hub import constants
from matplotlib.figure import Figure
from safetensors.numpy import save

from book import models

NAME = "timm/resnet18.a1_in1k"
FILE = save({"w": np.array([1, 2.5], ml_dtypes.bfloat16)})


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests += 1
        if self.server.status:  # otherwise hang up
            self.send_response(self.server.status)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", '"1"')
            self.send_header("Content-Length", str(len(FILE)))
            self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(FILE)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.status, server.requests, server.notes = 200, 0, []
        url = f"http://127.0.0.1:{server.server_port}"
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(models, "RECORDED", tmp_path)
        monkeypatch.setattr(models, "display", server.notes.append)
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def total(model):
    return {"sum": (float(model["w"].sum()),)}


def picture(model):
    return Figure(figsize=(1, 1))


def test_a_model_is_downloaded_once_and_records_nothing_unasked(hub, tmp_path):
    assert models.Model(NAME, "00").run(total) == {"sum": [3.5]}
    hub.status = 503
    assert models.Model(NAME, "00").run(total) == {"sum": [3.5]}
    assert not hub.notes
    assert not list(tmp_path.glob("00-*"))


@pytest.mark.parametrize("status", [403, 503, None])
def test_one_failed_request_falls_back_on_the_recording(hub, monkeypatch, status):
    with monkeypatch.context() as recording:
        recording.setenv("TILEBOOK_RECORD", "1")
        recording.setattr(constants, "HF_HUB_CACHE", constants.HF_HUB_CACHE + "2")
        online = models.Model(NAME, "00")
        live, _ = online.run(total), online.run(picture)
    hub.status, hub.requests = status, 0
    model = models.Model(NAME, "00")
    assert hub.requests == 1
    assert model.run(total) == live
    assert model.run(picture).data.startswith(b"\x89PNG")
    assert ["is recorded" in note.data for note in hub.notes] == [True, True]
    with pytest.raises(RuntimeError, match="passed to run"):
        model["w"]
    with pytest.raises(FileNotFoundError, match="01-total is not recorded"):
        models.Model(NAME, "01").run(total)


def test_recording_needs_the_model(hub, monkeypatch):
    hub.status = 503
    monkeypatch.setenv("TILEBOOK_RECORD", "1")
    with pytest.raises(OSError, match="503"):
        models.Model(NAME, "00")


def test_the_recordings_are_those_that_the_chapters_ask_for():
    asked = set()
    for page in models.BOOK.glob("*.md"):
        text = page.read_text(encoding="utf-8")
        made = r'(\w+) = models\.Model\([^)]*?chapter="(\w+)"'
        for model, chapter in re.findall(made, text):
            names = re.findall(rf"\b{model}\.run\((\w+)\)", text)
            asked |= {f"{chapter}-{name}" for name in names}
    assert asked | {"claims"} == {file.stem for file in models.RECORDED.iterdir()}
