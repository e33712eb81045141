"""Tensors, plans and primitives: from arguments to a problem to a kernel."""
