"""Runs an attempt in Oclgrind, which sees every stray access on its device."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from shutil import which

import numpy as np

from tilebook.testing import _child
from tilebook.testing._failure import Line
from tilebook.testing._isolation import Isolated, Outcome
from tilebook.testing._trials import Attempt, Fault, Question

_STRAY = re.compile(r"Invalid (read|write) of size \d+ at (\w+) memory")
_PLACE = re.compile(r"Kernel: (\w+).*?At line (\d+)[^\n]*\n([^\n]*)", re.DOTALL)


def simulate(
    fn: Attempt, questions: Sequence[Question], seconds: float
) -> Outcome | None:
    """An outcome whose value is the first stray access, if there is one. None says
    that Oclgrind is missing, or could not run the attempt."""
    if (oclgrind := which("oclgrind")) is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        launcher = oclgrind, "--max-errors", "100", "--log", str(log)
        any_device = {"PYOPENCL_CTX": ""}
        with Isolated(
            fn, quiet=True, launcher=launcher, environment=any_device
        ) as child:
            if child.why_not:
                return None
            outcome = child.run(_first_stray, questions, log, seconds=seconds)
    return None if outcome.failure else outcome


def _first_stray(fn: Attempt, questions: Sequence[Question], log: Path) -> Fault | None:
    from tilebook.backends.opencl.device import queue  # loads PyOpenCL

    if "Oclgrind" not in queue().device.name:
        raise RuntimeError("Oclgrind did not take the driver's place")
    for index, question in enumerate(questions):
        _child.step(index)
        np.asarray(fn(*question.inputs.values()))  # which runs a launch
        queue().finish()
        if fault := _read(log.read_text(errors="replace")):
            return fault
    return None


def _read(report: str) -> Fault | None:
    if not (stray := _STRAY.search(report)):
        return None
    sentence = f"It {stray[1]}s outside an array in the device's {stray[2]} memory."
    place = _PLACE.search(report, stray.end())
    line = place and Line("", int(place[2]), f"kernel {place[1]}", place[3].strip())
    return Fault(sentence, {}, line or None)
