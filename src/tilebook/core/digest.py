"""A name for a value's contents, by which Dask tells that two tasks are the same."""

import hashlib
import pickle
from types import SimpleNamespace


def digest(value: object) -> str:
    """The hash of its pickle. A usual one would not do: it refers back to an object
    that it has seen, so it depends on which equal tuples happen to be one."""
    hashed = hashlib.sha256()
    pickler = pickle.Pickler(SimpleNamespace(write=hashed.update), protocol=5)
    pickler.fast = True
    pickler.dump(value)
    return hashed.hexdigest()
