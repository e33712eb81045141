"""A report that fits on a screen, however large its arrays are."""

import sys
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilebook.testing.difference import mismatches
from tilebook.testing.report import Report

_ROWS, _COLUMNS = 4, 8  # of a matrix that is shown whole
# A diagnosis may quote a compiler: the size of its first paragraph, and of the rest.
_LETTERS, _LINES, _WIDTH = 600, 12, 80


@dataclass(frozen=True, repr=False, eq=False)
class BriefReport(Report):
    """It keeps its arrays whole, and shows a part of each."""

    def __repr__(self) -> str:
        return repr(self._shown())

    def _repr_html_(self) -> str:
        return self._shown()._repr_html_()

    def _shown(self) -> Report:
        first, *rest = self.diagnosis.splitlines()
        first = textwrap.shorten(first, _LETTERS, placeholder=" ...")
        rest = [part for line in rest for part in textwrap.wrap(line, _WIDTH)]
        rest[_LINES:] = ["..."] if rest[_LINES:] else []
        inputs = {name: _abridged(value) for name, value in self.inputs.items()}
        results = dict(self.results)
        if results and _is_large(results["wanted"]):
            rows, columns = _window(results["wanted"], results.get("actual"))
            first += f" Below, the results start at [{rows.start}, {columns.start}]."
            results = {
                name: x[rows, columns] if x.shape == results["wanted"].shape else x
                for name, x in results.items()
            }
        results = {name: _abridged(x) for name, x in results.items()}
        diagnosis = "\n".join([first, *rest])
        return Report(
            self.name, self.verdict, diagnosis, inputs, results, caveat=self.caveat
        )


class _Verbatim(str):
    __repr__ = str.__str__


def _is_large(value: Any) -> bool:
    rows, columns = (1, 1, *np.shape(value))[-2:]
    return rows > _ROWS or columns > _COLUMNS or np.size(value) > _ROWS * _COLUMNS


def _abridged(value: Any) -> Any:
    """A large array as one line: its first and last values, and its shape.

    >>> _abridged(np.arange(97).reshape(97, 1))
    [0 1 2 ... 94 95 96], of shape (97, 1)
    """
    if not _is_large(value):
        return value
    with np.printoptions(threshold=_COLUMNS, edgeitems=3, linewidth=sys.maxsize):
        values = " ".join(str(value.ravel())[1:-1].split())
    return _Verbatim(f"[{values}], of shape {value.shape}")


def _window(wanted: Any, actual: Any) -> tuple[slice, slice]:
    """The rows and columns from the first wrong result on."""
    row = column = 0
    if actual is not None and (actual.shape, actual.dtype) == (
        wanted.shape,
        wanted.dtype,
    ):
        with np.errstate(invalid="ignore"):
            wrong = mismatches(wanted, actual)
        if wrong.size:
            row, column = map(int, np.unravel_index(wrong.argmax(), wrong.shape))
    return slice(row, row + _ROWS), slice(column, column + _COLUMNS)
