"""Cutting an array into small copies of one group each, if its labels follow one reduced axis.

That is the case for a median of each pixel by month. Without labels, the copies suit the plans for
many short slices, which are over ten times as fast as those for scattered labels.
"""

import math
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from ogive.core.adopt import Adopted
from ogive.core.axes import Axes
from ogive.core.boxes import Box, boxes
from ogive.core.companions import Companions, unbroadcast
from ogive.core.dtypes import Array
from ogive.inputs.arrays import Arrays
from ogive.inputs.source import Source

_LEAST_SLICES = 1 << 10
_LEAST_TILE_SLICES = 64


class GroupTile(NamedTuple):
    group: int
    rows: Array
    """The indices along the axis of the labels that have the group's label."""
    box: Box
    """A part of the kept axes."""


def label_axis(source: Source, most: int) -> int | None:
    """Return the axis that the labels follow, or None unless tiles of `most` values would pay."""
    slices = math.prod(source.shape)
    if type(source) is not Arrays or not source.groups or source.equal_samples:
        return None
    if not source.one_array or slices < _LEAST_SLICES:
        return None
    span = source.unsimplified[0]
    assert span.labels is not None
    axes = [axis for axis, size in enumerate(unbroadcast(span.labels).shape) if size > 1]
    is_short = source.size // slices * _LEAST_TILE_SLICES <= most
    return axes[0] if is_short and len(axes) == 1 and not span.kept[axes[0]] else None


def group_tiles(source: Arrays, most: int) -> Iterator[GroupTile]:
    """Cover the values that have a label with tiles of up to `most` values."""
    span = source.unsimplified[0]
    assert span.labels is not None
    codes = unbroadcast(span.labels).reshape(1, 1, -1)
    numbers, low = source.groups.numbered(codes, span.codebook, verify=True)
    numbers, per_row = numbers.ravel() - low, source.size // math.prod(source.shape) // codes.size
    for group in range(len(source.groups)):
        if len(rows := np.flatnonzero(numbers == group)):
            for box in boxes(source.shape, most // (len(rows) * per_row)):
                yield GroupTile(group, rows, box)


def load(source: Arrays, axis: int, tile: GroupTile) -> Arrays:
    span = source.unsimplified[0].crop(tile.box)._replace(labels=None)
    span = span.map(lambda x: x[(slice(None),) * axis + (tile.rows,)], span.kept)
    entry = "the data", Adopted(span.values, span.dtype, span.hidden)
    axes = Axes(tuple(compress(range(len(span.kept)), span.kept)))
    return Arrays([entry], [Companions(span.where, span.weights)], axes, span.nodata, span.dtype)
