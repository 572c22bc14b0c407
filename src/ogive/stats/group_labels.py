"""The labels of groups: finding one among them, and writing them as text and as JSON.

A label is an int, a bool, text, an `np.datetime64`, or a tuple of these for several columns.
"""

import bisect
import datetime
import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.stats.fields import damaged

_ZONED = re.compile(r"[T ][\d:.]+[^\d:.]")
"""Matches a time that something follows, such as a time zone. NumPy would warn of it."""


def position(groups: Sequence[Any], label: object) -> int | None:
    """Return where `label` lies among the sorted `groups`, or None if it is not among them."""
    if not groups:
        return None
    try:
        wanted = _like(label, groups[0])
    except (OverflowError, TypeError, ValueError):
        return None
    at = bisect.bisect_left(groups, wanted)
    return at if at < len(groups) and groups[at] == wanted else None


def same(first: Sequence[Any] | None, second: Sequence[Any] | None) -> bool:
    """Compare the groups of two results. NumPy would broadcast a date against a tuple."""
    if not (first and second):
        return first == second
    return _kind(first[0]) == _kind(second[0]) and first == second


def _like(label: Any, model: Any) -> Any:
    """Return `label` as the kind of label that `model` is. It raises if there is no such label."""
    if isinstance(model, tuple) and isinstance(label, tuple):
        return tuple(_like(*pair) for pair in zip(label, model, strict=True))
    if isinstance(model, np.datetime64):
        return _date(label)
    if isinstance(model, str) and isinstance(label, str):
        return label
    if isinstance(model, int):
        # A row of a pandas frame holds its integers as floats.
        whole = isinstance(label, float | np.floating | np.bool_) and int(label) == label
        return int(label) if whole else operator.index(label)
    raise TypeError(label)


def _date(label: Any) -> np.datetime64:
    """Return a date or time as NumPy holds it. Like a label, one with a zone is on its clock."""
    if isinstance(label, str) and _ZONED.search(label):
        label = datetime.datetime.fromisoformat(label)
    if isinstance(label, datetime.datetime) and label.tzinfo is not None:
        label = label.replace(tzinfo=None)
    if hasattr(label, "to_datetime64"):  # NumPy would drop the nanoseconds of pandas.
        label = label.to_datetime64()
    if not isinstance(label, str | datetime.date | np.datetime64):
        raise TypeError(label)
    return np.datetime64(label)


def text(label: Any) -> str:
    """Return a label as a table shows it."""
    if isinstance(label, tuple):
        return ", ".join(map(text, label))
    if isinstance(label, np.datetime64):
        coarse = np.datetime_data(label.dtype)[0] in ("Y", "M")
        return str(label if coarse else np.datetime_as_string(label, "auto"))
    return str(label) if str(label).strip() else repr(label)


def literal(label: Any) -> str:
    """Return a label as it can be typed between the brackets of `stats[...]`."""
    if isinstance(label, tuple):
        return f"({', '.join(map(literal, label))}{',' * (len(label) == 1)})"
    return repr(text(label) if isinstance(label, np.datetime64) else label)


def as_array(labels: Sequence[Any]) -> Array:
    """Return labels that are not tuples. NumPy alone would round the largest integers."""
    if labels and isinstance(labels[-1], str):
        return np.array(labels, object)
    if labels and isinstance(labels[-1], int) and max(labels) >= 1 << 63:
        return np.array(labels, np.uint64 if min(labels) >= 0 else object)
    return np.array(labels)


def encode(label: Any) -> Any:
    """Return a label as JSON holds it. As plain text, a date would load as a name."""
    if isinstance(label, tuple):
        return [encode(part) for part in label]
    return {"date": str(label)} if isinstance(label, np.datetime64) else label


def decode(saved: Any) -> tuple[Any, ...]:
    """Return the labels in a list of encoded ones, which must be of one kind, and ascend."""
    with suppress(KeyError, OverflowError, TypeError, ValueError):
        groups = tuple(
            tuple(map(_decoded, each)) if isinstance(each, list) else _decoded(each)
            for each in saved
        )
        alike = len(kinds := set(map(_kind, groups))) <= 1 and () not in kinds
        if isinstance(saved, list) and alike and all(a < b for a, b in pairwise(groups)):
            return groups
    raise damaged("groups", saved)


def _decoded(saved: Any) -> Any:
    if isinstance(saved, int | str):
        return saved
    date = _date(saved["date"])
    if np.isnat(date) or str(date) != saved["date"]:
        raise ValueError(saved)
    return date


def _kind(label: Any) -> object:
    return tuple(map(type, label)) if isinstance(label, tuple) else type(label)
