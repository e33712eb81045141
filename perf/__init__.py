"""The race against oneDNN and NumPy. Run it with `make perf`."""
