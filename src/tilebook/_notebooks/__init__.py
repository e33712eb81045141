"""The book's pages as notebooks for plain JupyterLab.

The wheel's build converts them, before tilebook or NumPy is installed. So every module
but `kernel` uses the standard library alone, and imports the others by relative name.
"""
