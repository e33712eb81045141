"""What a notebook's first cell calls. Readers keep theirs, so keep its arguments."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from tilebook import dispatch
from tilebook.core.extras import UnavailableError

_EXTRA = (
    "Install tilebook again with its extra, from a checkout or a wheel: "
    'pip install ".[notebooks]", or pip install "FILE.whl[notebooks]".'
)


def prepare(*, files: Sequence[str], packages: Sequence[str], opencl: bool) -> None:
    """Say what is missing, and let JupyterLab show the MyST that cells return."""
    faults = []
    if absent := [name for name in packages if find_spec(name) is None]:
        faults.append(
            f"This notebook needs packages that are missing: {', '.join(absent)}. "
            + _EXTRA
        )
    if absent := [name for name in files if not Path(name).exists()]:
        faults.append(
            f"This notebook needs files beside it: {', '.join(absent)}. "
            f"Run `tilebook notebooks .` in {Path.cwd()}. It overwrites nothing."
        )
    if faults:
        raise UnavailableError("\n".join(faults))
    if opencl:
        try:
            dispatch.load("opencl")
        except UnavailableError as error:
            print(f"Skip the cells that need OpenCL, or mend this: {error}")

    try:
        from tilebook._notebooks.markdown import Flattener
    except ImportError as error:  # an upgrade from 0.1.0 need not have brought it
        print(f"Some tables will show raw markup: {error}. {_EXTRA}")
        return
    ipython, flatten = import_module("IPython"), Flattener()
    markdown = ipython.get_ipython().display_formatter.formatters["text/markdown"]
    markdown.for_type(ipython.display.Markdown, lambda shown: flatten(shown.data))
