"""The book's pages as notebooks for plain JupyterLab, and as assignments for nbgrader.

The wheel's build converts them, before tilebook or NumPy is installed. So every module
but `kernel` imports only what `build-system` in pyproject.toml requires, and the others
by relative name. `archive` and `ipynb` read the result, and need none of those.
"""
