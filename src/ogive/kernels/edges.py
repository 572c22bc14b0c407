"""A histogram's edges as keys, so that values are compared with them exactly in any dtype."""

import math
from fractions import Fraction

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.dtypes import Array, DType
from ogive.kernels import scan
from ogive.kernels.coding import coding
from ogive.kernels.cpu.bin_search import Search, count_places, count_records
from ogive.kernels.cpu.loading import any_view, key_type
from ogive.kernels.records import record_views
from ogive.kernels.tables import COUNTS

_MOST_CELL_BITS = 16


def search_for(edges: Array, dtype: DType, absolute: bool, scale: int) -> Search:
    """Return the search that gives place i + 1 to a value in bin i, once divided by `scale`."""
    bounds = _least_keys(edges, dtype, absolute, scale)
    low, high = (int(bounds[0]), int(bounds[-1])) if len(bounds) else (0, 0)
    # The keys of floats are spread over every exponent, most of which hold no edge.
    bits = min(_MOST_CELL_BITS, len(bounds).bit_length() + (11 if dtype.itemsize == 8 else 8))
    shift = max(0, (high - low).bit_length() - bits)
    cells = ((bounds - low).view(np.uint64) >> np.uint64(shift)).astype(np.intp)
    sizes = np.bincount(cells, minlength=1)
    step = 1 << max(int(sizes.max()), 1).bit_length() - 1
    padded = np.concatenate([bounds, np.full(2 * step, np.iinfo(np.int64).max)])
    starts = (np.cumsum(sizes) - sizes).astype(np.uint32)
    return Search(padded, len(bounds), starts, low, high, shift, step)


def count(block: Block, absolute: bool, search: Search, table: Array) -> None:
    """Add a block to a table that has the counts, and then a row for each place.

    With weights, those rows hold the bits of float64 sums.
    """
    keys, places = scan.tiles(block)
    if block.groups or block.weights is not None:
        for records, tile in record_views(block, absolute):
            count_records[key_type(block.dtype)](records, tile, search, table, places)
        return
    kernel, totals = count_places[key_type(block.dtype)], np.zeros(search.last + 1, np.int64)
    for part in scan.runs(block):
        kernel(any_view(part, absolute), part.first, search, table, keys, places, totals)


def merge(weighted: bool, table: Array, other: Array) -> None:
    """Add another such table."""
    table[:COUNTS] += other[:COUNTS]
    sums = table[COUNTS:].view(np.float64 if weighted else np.int64)
    with np.errstate(over="ignore"):
        sums += other[COUNTS:].view(sums.dtype)


def _least_keys(edges: Array, dtype: DType, absolute: bool, scale: int) -> Array:
    """Return the least key that passes each edge, for the edges that some key does pass.

    A value passes an edge by reaching it. It must exceed the last one, as the last bin is closed.
    """
    code = coding(dtype, absolute)
    if dtype.itemsize <= 2:
        values = _values(np.arange(code.low, code.high + 1), dtype) / scale
        places = np.append(values.searchsorted(edges[:-1]), values.searchsorted(edges[-1], "right"))
        keys = code.low + places
    elif code.floating:
        keys = _least_float_keys(edges, dtype)
    else:
        *others, last = np.clip(edges, -(2.0**70), 2.0**70).tolist()
        least = [_least_integer(x, scale, False) for x in others]
        keys = np.array([*least, _least_integer(last, scale, True)], object) - abs(code.bias)
    return np.array(np.maximum(keys[keys <= code.high], code.low), np.int64)


def _values(keys: Array, dtype: DType) -> Array:
    """Return the values of keys of up to 16 bits, as float64."""
    if dtype.kind != "f":
        return keys.astype(np.float64)
    sizes = dtypes.every_value(dtype)[np.where(keys < 0, ~keys, keys)].astype(np.float64)
    return np.where(keys < 0, -sizes, sizes)


def _least_float_keys(edges: Array, dtype: DType) -> Array:
    with np.errstate(over="ignore", under="ignore"):
        nearest = edges.astype(dtype.storage)
    passes = np.append(nearest[:-1] >= edges[:-1], nearest[-1] > edges[-1])
    sizes = np.abs(nearest).view(f"i{dtype.itemsize}").astype(np.int64)
    keys = np.where(nearest < 0, ~sizes, sizes) + ~passes
    return np.where(passes & (nearest == 0), -1, keys)  # The key of -0.0 is just below that of 0.0.


def _least_integer(edge: float, scale: int, exceeds: bool) -> int:
    if scale == 1:
        return math.floor(edge) + 1 if exceeds else math.ceil(edge)
    near = math.floor(Fraction(edge) * scale)  # The division below may round either way.
    passing = (k for k in (near, near + 1) if (k / scale > edge if exceeds else k / scale >= edge))
    return next(passing, near + 2)
