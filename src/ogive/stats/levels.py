"""Quantile levels as people write them: float32's 0.1, and `3 * 0.1 - 0.2`, are both 0.1."""

import reprlib

import numpy as np
from numpy.typing import ArrayLike

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError

_MOST_LISTED = 12


def written(level: float) -> float:
    """Return the short decimal that `level` was most likely rounded from."""
    if 0 <= level <= 1 and float(np.float32(level)) == level:
        return float(str(np.float32(level)))
    return float(f"{level:.14g}")


def percent(level: float) -> str:
    """Return the header of a quantile's column."""
    return f"{100 * written(level):.13g}%"


def positions(asked: Array, wanted: ArrayLike) -> Array:
    """Return where each of the `wanted` levels lies among those that were `asked`."""
    try:
        levels = np.asarray(wanted).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise ArgumentTypeError(
            f"q is a number or a sequence of numbers, not {reprlib.repr(wanted)}"
        ) from None
    found = [_position(asked.tolist(), level) for level in levels.ravel().tolist()]
    return np.array(found, np.intp).reshape(levels.shape)


def _position(asked: list[float], level: float) -> int:
    if level in asked:
        return asked.index(level)
    short = [written(each) for each in asked]
    if written(level) in short:
        return short.index(written(level))
    names = [str(each) for each in short]
    if len(names) > _MOST_LISTED:
        names[_MOST_LISTED - 2 : -1] = ["..."]
    others = f"those asked for were {', '.join(names)}" if names else "none was asked for"
    raise ArgumentError(
        f"quantile {written(level)} was not measured; {others}. "
        "Add it to quantiles=[...] and measure again"
    )
