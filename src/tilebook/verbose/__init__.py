"""``TILEBOOK_VERBOSE``: print each call as oneDNN would, for ``tilebook log`` to read.

A kernel is wrapped when it is chosen. So plans and repeated calls are logged too, and
with the variable unset no call passes through this package.
"""
