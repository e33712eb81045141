"""What `ONEDNN_VERBOSE` prints.

`records` finds oneDNN's lines in a program's output, and `reader` adds them up.
`calls` works out what each distinct call did, and `summary` explains them.
"""
