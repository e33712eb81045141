"""Trained models for the chapters, and recorded results for when one is out of reach.

A chapter hands each of its measurements to `Model.run`. To measure them all again, and
rewrite the files in `recorded`:

    .venv/bin/python book/models.py
"""

import json
import os
import warnings
from collections.abc import Callable
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import ml_dtypes  # noqa: F401  (teaches NumPy bf16, for safetensors)
from huggingface_hub import constants
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image as Picture
from safetensors import safe_open

BOOK = Path(__file__).parent
RECORDED = BOOK / "recorded"
CREDITS = {
    "timm/resnet18.a1_in1k": "ResNet-18, trained on ImageNet-1k with timm",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "SmolLM2, by Hugging Face",
}
_LICENCE = "Apache-2.0"  # of both
_WEIGHTS = "model.safetensors"
_LONGEST_WAIT = 60  # seconds for a first answer, even if HF_HUB_ETAG_TIMEOUT says more

# Anything on stderr fails the book's build.
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "IProgress not found")
    from huggingface_hub.utils import disable_progress_bars, logging
disable_progress_bars()
logging.set_verbosity_error()


class Model:
    """A model on the Hugging Face Hub. `model[name]` is one of its tensors.

    Args:
        name: One of `CREDITS`.
        chapter: The start of the names of this chapter's recorded files.
        files: What else is needed, such as "tokenizer.json"; see `paths`.
    """

    def __init__(self, name: str, chapter: str, files: tuple[str, ...] = ()) -> None:
        self.name, self.chapter = name, chapter
        self.credit = (
            f"[`{name}`](https://huggingface.co/{name}): {CREDITS[name]} ({_LICENCE})."
        )
        self.paths: dict[str, Path] = {}
        self.failure: str | None = None
        try:
            self.paths = {file: fetch(name, file) for file in (_WEIGHTS, *files)}
        except Exception as error:  # the hub's HTTP client has changed between releases
            if _recording():
                raise
            self.failure = type(error).__name__

    def __getitem__(self, tensor: str) -> NDArray[Any]:
        return self._weights.get_tensor(tensor)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of every tensor, by its name."""
        names = self._weights.keys()
        return {x: tuple(self._weights.get_slice(x).get_shape()) for x in names}

    @cached_property
    def _weights(self) -> Any:
        if self.failure:
            raise RuntimeError(
                f"{self.name} could not be downloaded ({self.failure}). Read it inside "
                "a function that is passed to run, which falls back on a recording."
            )
        return safe_open(self.paths[_WEIGHTS], "numpy")

    def _repr_markdown_(self) -> str:
        return f"The weights are from {self.credit}"

    def run(self, measure: Callable[["Model"], Any]) -> Any:
        """`measure(self)`; without the model, its recorded result, under a note.

        It returns a figure or what JSON can hold, and never weights. The function's
        name is the recording's.
        """
        stem = RECORDED / f"{self.chapter}-{measure.__name__}"
        if self.failure:
            return self._replay(stem)
        result = measure(self)
        if isinstance(result, Figure):
            if _recording():
                _save_small(result, stem.with_suffix(".png"))
            return result
        text = json.dumps(result, indent=1) + "\n"
        if _recording():
            stem.with_suffix(".json").write_text(text, encoding="utf-8")
        return json.loads(text)  # the same types as a recording gives

    def _replay(self, stem: Path) -> Any:
        picture, data = stem.with_suffix(".png"), stem.with_suffix(".json")
        if not (picture.exists() or data.exists()):
            raise FileNotFoundError(
                f"{self.name} could not be downloaded ({self.failure}), and "
                f"{stem.name} is not recorded. Run book/models.py with a network."
            )
        display(
            Markdown(
                f":::{{note}}\nThis result is recorded, not computed here: "
                f"`{self.name}` could not be downloaded ({self.failure}).\n:::"
            )
        )
        if picture.exists():
            return Image(picture.read_bytes(), retina=True)
        return json.loads(data.read_text(encoding="utf-8"))


def _recording() -> bool:
    return os.environ.get("TILEBOOK_RECORD") == "1"


def fetch(name: str, file: str) -> Path:
    """A file of a model on the Hub, which is downloaded once."""
    if isinstance(cached := hub.try_to_load_from_cache(name, file), str):
        return Path(cached)
    # A download would retry for minutes. This asks once.
    wait = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    hub.get_hf_file_metadata(hub.hf_hub_url(name, file), token=False, timeout=wait)
    return Path(hub.hf_hub_download(name, file, token=False))


def _save_small(figure: Figure, path: Path) -> None:
    full = BytesIO()
    figure.savefig(full, format="png", dpi=192)  # twice the size shown
    picture = Picture.open(full).convert("RGB")
    picture.quantize(256, Picture.Quantize.MAXCOVERAGE).save(path, optimize=True)


def record() -> None:
    """Execute each chapter that uses a model, and keep what it measures."""
    from myst_nb.core.read import read_myst_markdown_notebook
    from nbclient import execute

    os.environ["TILEBOOK_RECORD"] = "1"
    RECORDED.mkdir(exist_ok=True)
    for page in sorted(BOOK.glob("*.md")):
        if "models.Model(" in (text := page.read_text(encoding="utf-8")):
            print(f"Recording {page.name}")
            execute(read_myst_markdown_notebook(text), cwd=str(BOOK))


if __name__ == "__main__":
    record()
