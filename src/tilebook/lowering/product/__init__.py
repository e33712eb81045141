"""One micro-kernel: every product in one form, and for a CPU as a list of calls."""
