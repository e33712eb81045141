"""Products with narrow weights whose scales change along K, as a language model's do.

A *stretch* is a run of k along which no scale changes. `block` prepares some rows of a,
and a kernel multiplies them by a strip of weights: `dots` if a is bytes, and `values`
if a is a few rows of floats and the weights have offsets. `driver` has the loops around
those. `fit` says whether they can take a product, and `plan` writes their table.
`unpacked` serves weights that `tb.pack_weights` has not laid out for them.
"""
