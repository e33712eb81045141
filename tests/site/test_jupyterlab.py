"""A student works in the real JupyterLab, which these tests start on loopback.

`pytest --basetemp DIR` leaves a screenshot of each test's end in DIR.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import nbformat
import pytest
from playwright.sync_api import expect

from tests.notebooks.pages import myst_in
from tilebook.cli import main
from tilebook.testing.exercises import hints

PATIENCE = 600  # seconds: the machine may be building the book as well
SOON = {"timeout": 1000 * PATIENCE}
OPTIONS = (
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=28888",  # or the next that is free
    "--expose-app-in-browser",
    # Without these the server would ask the internet for news.
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
)
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false"},
    "notebook-extension/tracker": {"windowingMode": "none"},  # draw unseen cells too
    "docmanager-extension/plugin": {"autosave": False},
}


class Server(NamedTuple):
    folder: Path
    url: str
    token: str


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("notebooks"), tmp_path_factory.mktemp("home")
    assert main(["notebooks", str(folder)]) == 0
    for name, values in SETTINGS.items():
        path = home / f"lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    own = {f"JUPYTER_{kind}_DIR": str(home) for kind in ("CONFIG", "DATA", "RUNTIME")}
    command = sys.executable, "-m", "jupyterlab", *OPTIONS
    with subprocess.Popen(command, cwd=folder, env=os.environ | own) as process:
        try:
            # It writes this page after the file that gives its address.
            wait_for(lambda: process.poll() or any(home.glob("jpserver-*-open.html")))
            address = json.loads((home / f"jpserver-{process.pid}.json").read_text())
            yield Server(folder, address["url"], address["token"])
        finally:
            process.terminate()


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


class Lab:
    def __init__(self, tab, server):
        self.tab, self.server = tab, server
        self.notebook = tab.locator(".jp-NotebookPanel:visible")

    def open(self, page):
        _, url, token = self.server
        self.tab.goto(f"{url}lab/tree/{page}.ipynb?reset&token={token}")
        self.tab.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext"
            "?.session?.kernel?.connectionStatus === 'connected'"
        )

    def run_all(self):
        self.tab.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        self.tab.wait_for_function(
            "[...jupyterapp.shell.currentWidget.model.cells]"
            ".some(x => x.executionCount)"
        )
        running = self.notebook.locator(".jp-InputPrompt", has_text="*")
        expect(running).to_have_count(0, **SOON)

    def retype(self, cell, source):
        cell.locator(".cm-content").click()
        self.tab.keyboard.press("ControlOrMeta+a")
        self.tab.keyboard.insert_text(source)
        self.tab.keyboard.press("Control+Enter")

    def follow(self, link, heading):
        self.notebook.get_by_role("link", name=link, exact=True).first.click()
        title = self.notebook.get_by_role("heading", name=heading).first
        expect(title).to_be_in_viewport(**SOON)


@pytest.fixture
def lab(browser, server, tmp_path):
    tab = browser.new_page(viewport={"width": 1200, "height": 1000})
    tab.set_default_timeout(1000 * PATIENCE)
    yield Lab(tab, server)
    tab.screenshot(path=tmp_path / "end.png")
    tab.close()


def test_a_stuck_student_gets_through_a_chapter(lab):
    lab.open("06-shuffle")
    lab.run_all()
    errors = lab.notebook.locator("[data-mime-type='application/vnd.jupyter.stderr']")
    assert errors.all_inner_texts() == []
    prose = lab.notebook.locator(
        ".jp-RenderedMarkdown :is(p, li, td)"
    ).all_inner_texts()
    assert len(prose) > 20
    assert not myst_in("\n".join(prose))
    assert "`" not in "".join(prose)
    assert lab.notebook.locator(".jp-OutputArea img").count()

    cell = lab.notebook.locator(".jp-CodeCell", has_text="def onednn_order")
    report = cell.locator(".jp-OutputArea")
    expect(report).to_contain_text("not attempted")
    for shown in hints()["onednn_order"][:25], "A solution.":
        advice = report.locator("code").last.inner_text()
        lab.retype(cell, f"def onednn_order(channels, group_size): ...\n{advice}")
        expect(report).to_contain_text(shown, **SOON)
    lab.retype(cell, report.locator("pre").inner_text() + "\ncheck(onednn_order)")
    expect(report).to_contain_text("onednn_order: correct", **SOON)


def test_links_lead_to_the_appendices_and_the_manual(lab):
    lab.open("index")
    lab.follow("Glossary", "Glossary")
    lab.open("onednn")
    lab.follow("Tensor", re.compile(r"^tilebook\.Tensor\W*$"))


def test_ctrl_s_saves_from_inside_an_explorer(lab):
    def saved_outputs():
        notebook = nbformat.read(lab.server.folder / "explorers.ipynb", 4)
        return any(cell.get("outputs") for cell in notebook.cells)

    lab.open("explorers")
    lab.run_all()
    field = lab.notebook.locator("[data-explorer=layout] input").first
    field.fill("")
    field.press_sequentially("abcd")  # each of these letters is a shortcut outside
    expect(field).to_have_value("abcd")
    assert not saved_outputs()
    field.press("ControlOrMeta+s")
    expect(lab.tab.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0, **SOON)
    assert saved_outputs()
