"""Calls a kernel under test: its buffers, its process, and the report on it."""
