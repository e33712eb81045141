"""Bytes times narrow weights whose scales change along K, by integer dots.

A *stretch* is a run of k along which neither scale changes. `block` prepares some rows
of a, `kernel` multiplies them by a strip of weights, `driver` has the loops around
those two, and `plan` decides whether they apply and writes their table.
"""
