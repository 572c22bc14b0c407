"""The text of a table's cells: numbers, names and small histograms."""

import math
import unicodedata
from itertools import pairwise
from typing import Any

import numpy as np

from ogive.core.dtypes import Array

DIGITS = 4
_MOST_DIGITS = 17
BLOCKS, ASCII_BLOCKS = " ▁▂▃▄▅▆▇█", " _.:-=+*#"


def number(value: Any, digits: int = DIGITS) -> str:
    """Round a float to `digits` significant digits. Only a rounded one keeps trailing zeros."""
    if not isinstance(value, float | np.floating):
        return str(int(value))
    value = float(value)
    if value == 0 or not math.isfinite(value):
        return f"{value + 0:g}"
    mantissa, _, power = f"{value:.{digits - 1}e}".partition("e")
    suffix = f"e{power}"
    if -4 <= int(power) < max(digits, 10):
        mantissa, suffix = f"{value:.{max(digits - 1 - int(power), 0)}f}", ""
    if "." in mantissa and float(mantissa + suffix) == value:
        mantissa = mantissa.rstrip("0").rstrip(".")
    return mantissa + suffix


def total(value: Any) -> str:
    """Return a count or a sum of weights. It has separators between its thousands."""
    if not isinstance(value, float | np.floating) or (value.is_integer() and value < 1e15):
        return f"{int(value):,}"
    return f"{value:,.1f}" if 1000 <= value < 1e15 else number(value)


def located(low: Any, high: Any, mean: Any, std: Any, quantiles: Array) -> list[str]:
    """Return the minimum, maximum, mean and quantiles of a slice, finely enough for its spread."""
    values = [low, high, mean, *quantiles]
    spread = float(std) if math.isfinite(std) else float(high) - float(low)
    for extra in range(_MOST_DIGITS):
        texts = [number(x, min(_digits(float(x), spread) + extra, _MOST_DIGITS)) for x in values]
        order = pairwise((float(values[i]), float(texts[i])) for i in (0, 2, 1, 0))
        if all(a == b or shown_a != shown_b for (a, shown_a), (b, shown_b) in order):
            break
    return texts


def _digits(value: float, spread: float) -> int:
    if not (0 < spread < math.inf and 0 < abs(value) < math.inf):
        return 7
    return DIGITS + max(math.floor(math.log10(abs(value))) - math.floor(math.log10(spread)), 0)


def sparkline(counts: Array, width: int, blocks: str = BLOCKS) -> str:
    """Draw the bins from the first to the last in use. Only an empty stretch is blank."""
    if not len(used := np.flatnonzero(counts)):
        return ""
    totals = np.concatenate([[0], np.cumsum(counts[used[0] : used[-1] + 1])])
    cuts = np.arange(width + 1) * (len(totals) - 1) / width
    shares = np.diff(np.interp(cuts, np.arange(len(totals)), totals))
    heights = np.maximum(np.rint(shares / shares.max() * (len(blocks) - 1)), shares > 0)
    return "".join(blocks[int(height)] for height in heights)


def printable(text: str) -> str:
    """Escape what a terminal would obey, and the bytes of a file name that are not text."""
    return text if text.isprintable() else "".join(map(_escaped, text))


def _escaped(character: str) -> str:
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) - 0xDC00:02x}"
    if character.isprintable() or unicodedata.category(character) == "Zs":
        return character
    return repr(character)[1:-1]
