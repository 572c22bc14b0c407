"""The parts of dates that a name such as "time.month" asks for. This needs no pyarrow."""

from collections.abc import Container
from typing import Any

import numpy as np

from ogive.core.companions import Codebook, Labels
from ogive.core.dtypes import Array
from ogive.core.errors import DTypeError
from ogive.core.messages import argument

DATE_PARTS = "year", "month", "day", "hour", "dayofweek", "dayofyear", "quarter", "season"
"""They mean what they do in xarray, so Monday is day 0."""
SEASON_OF_MONTH = Codebook(
    names=("", "DJF", "DJF", *["MAM"] * 3, *["JJA"] * 3, *["SON"] * 3, "DJF"), missing=0
)
_MISSING = np.iinfo(np.int32).min
_FIRST_MONDAY = np.datetime64("1970-01-05")


def column_and_part(name: Any, columns: Container[Any]) -> tuple[Any, str | None]:
    """Split a name that `by` gives. A column with a dot in its own name wins.

    >>> column_and_part("time.month", ["time"]), column_and_part("time.month", ["time.month"])
    (('time', 'month'), ('time.month', None))
    """
    if name in columns or not isinstance(name, str):
        return name, None
    column, _, part = name.rpartition(".")
    return (column, part) if column in columns and part in DATE_PARTS else (name, None)


def no_dates(what: str, kind: object, part: str) -> DTypeError:
    return DTypeError(
        argument("by") + f" asks for the {part} of {what}, which holds {kind}, not dates; "
        "convert it to dates, or name the column alone"
    )


def part_of(dates: Array, part: str) -> Labels:
    """Return one of `DATE_PARTS` of NumPy's dates. NaT is a missing label.

    >>> part_of(np.array(["1969-12-31", "2024-02-29"], "M8[D]"), "dayofyear").codes
    array([365,  60], dtype=int32)
    """
    missing = np.isnat(dates)
    codebook = SEASON_OF_MONTH if part == "season" else Codebook(missing=_MISSING)
    whole = dates.astype("M8[h]" if part == "hour" else "M8[D]")
    counts = whole.view(np.int64)
    counts[missing] = high = counts.max(initial=0)
    # NumPy's calendar is slow, so it is asked once for each day, if that means fewer questions.
    if (low := counts.min(initial=high)) + dates.size > high:
        counts -= low
        codes = _numbers(np.arange(low, high + 1).view(whole.dtype), part)[counts]
    else:
        codes = _numbers(whole, part)
    codes[missing] = codebook.missing
    return Labels(codes, codebook)


def _numbers(dates: Array, part: str) -> Array:
    """`dates` are whole days, or for the hour whole hours. For the season this gives the month."""
    if part == "year":
        numbers = dates.astype("M8[Y]").view(np.int64) + 1970
    elif part == "hour":
        numbers = dates.view(np.int64) % 24
    elif part == "dayofweek":
        numbers = (dates - _FIRST_MONDAY).view(np.int64) % 7
    elif part in ("day", "dayofyear"):
        numbers = (dates - dates.astype("M8[M]" if part == "day" else "M8[Y]")).view(np.int64) + 1
    else:
        months = dates.astype("M8[M]").view(np.int64) % 12
        numbers = (months // 3 if part == "quarter" else months) + 1
    return numbers.astype(np.int32)
