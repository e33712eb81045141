"""Puts the book into the wheel, as the notebooks that `tilebook notebooks` writes."""

import sys
import zipfile
from importlib import import_module, util
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = "tilebook/_notebooks"


class Notebooks(BuildHookInterface):
    def initialize(self, version, build_data):
        self.scratch = TemporaryDirectory()
        if version == "editable":  # it converts the checkout's pages on demand
            return
        # Loaded apart from tilebook, whose dependencies a build does not have.
        source = Path(self.root, "src", PACKAGE, "__init__.py")
        spec = util.spec_from_file_location("_notebooks", source)
        sys.modules[spec.name] = util.module_from_spec(spec)
        book = import_module("_notebooks.book").Book(Path(self.root, "book"))
        layout = import_module("_notebooks.archive")

        # One archive, so that the chapters' modules do not pass for the library's.
        archive = Path(self.scratch.name, layout.ARCHIVE)
        with zipfile.ZipFile(archive, "w") as files:
            for part in get_args(layout.Part):
                for name, data in getattr(book, part)().items():
                    entry = zipfile.ZipInfo(f"{part}/{name}")
                    files.writestr(entry, data, zipfile.ZIP_DEFLATED)
        build_data["force_include"][str(archive)] = f"{PACKAGE}/{layout.ARCHIVE}"

    def finalize(self, version, build_data, artifact_path):
        self.scratch.cleanup()
