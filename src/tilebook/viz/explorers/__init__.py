"""Explorers: pictures with controls, for a notebook or a static page.

Each has its arithmetic in one script (`layout.js`), which the tests hold to the
library's answers, and its drawing in another (`layout_view.js`).
"""
