"""What goes with an array, value for value: its mask, its weights and its labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.record import Record


class Codebook(Record):
    """What the integer codes of some labels stand for. Each array may have its own."""

    names: Sequence[Any] | None = None
    """The label of each code, or None if the codes are the labels. Some may never occur.

    A label is an int, a bool, a str, a `np.datetime64`, or a tuple of these.
    """
    missing: int | None = None
    """The code of the values that have no label."""


class Labels(NamedTuple):
    codes: Array
    """Integers of any width in native byte order, with any strides."""
    codebook: Codebook = Codebook()


class Companions(NamedTuple):
    """Each is None, or broadcasts against the array."""

    where: Array | None = None
    weights: Array | None = None
    """Booleans, integers or floats. The kernels that read them check their values."""
    labels: Labels | None = None


NO_COMPANIONS = Companions()


def unbroadcast(array: Array) -> Array:
    """Return a view that has length 1 along the axes that only repeat the same elements."""
    repeats = [stride == 0 for stride in array.strides]
    return array[(*(slice(1) if repeat else slice(None) for repeat in repeats), ...)]


def repeated(array: Array, shape: tuple[int, ...]) -> Array:
    """Undo `unbroadcast`."""
    return array if array.shape == shape else np.broadcast_to(array, shape)
