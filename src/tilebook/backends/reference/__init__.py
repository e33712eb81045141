"""`tilebook_reference` as a back end: slow, and the definition of every result."""

import ml_dtypes
import numpy as np

DEVICE = "cpu"
SETTING = None


def describe() -> list[str]:
    return [f"NumPy {np.__version__} and ml_dtypes {ml_dtypes.__version__}"]
