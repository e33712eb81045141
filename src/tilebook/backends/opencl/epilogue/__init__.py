"""The epilogue on a device: conversions and post-ops, as one expression."""
