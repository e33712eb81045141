"""What `ONEDNN_VERBOSE` prints: `reader` adds it up, and `summary` explains it."""
