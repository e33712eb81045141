"""The loop nest on a device: reorder, concat, shuffle, binary, and ranges."""
