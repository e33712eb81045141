"""A language model over the public API, and the measurements of its chapter."""
