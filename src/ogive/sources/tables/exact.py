"""Finding the integers that a table would round by joining them with floats."""

import numpy as np

from ogive.core.dtypes import Array

EXACT = 1 << 53
"""Float64 holds every integer up to this."""


def inexact(values: Array, hidden: Array | None) -> int | None:
    """Return one of the integers `values` that float64 cannot hold, if there is any."""
    if not values.size or -EXACT <= int(values.min()) <= int(values.max()) <= EXACT:
        return None
    shown = values.ravel() if hidden is None else values[~hidden]
    with np.errstate(invalid="ignore"):
        rounded = shown.astype(np.float64)
        lost = (rounded.astype(shown.dtype) != shown) | (rounded >= np.iinfo(shown.dtype).max + 1.0)
    return int(shown[lost.argmax()]) if lost.any() else None
