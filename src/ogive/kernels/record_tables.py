"""The tables that passes over records fill: bins, totals of weights, and the records themselves."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.dtypes import Array, DType
from ogive.core.scratch import scratch
from ogive.kernels.coding import key_dtype
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu import record_bins, record_sort, selection
from ogive.kernels.cpu.loading import TILE, key_type
from ogive.kernels.cpu.weighted_ranks import HEAVIEST, LIGHTEST, TOTALS, total_weights
from ogive.kernels.pages import Allowance
from ogive.kernels.records import record_views

_SIFTED = 1 << 15
_SAFE_EXPONENT = 400
"""Weights up to 2 to the power of plus or minus this can be squared and summed as they are."""
EVERYTHING = (
    (np.empty((1, 0), np.int64), 0, False),
    (*np.empty((3, 0), np.int64), np.empty(0, np.uint8)),
)
"""The windows and intervals with which `sifted` takes every record."""


def _places() -> Array:
    return scratch("record places", TILE + 2 * LANES, np.uint32)


def count(
    block: Block, absolute: bool, reading: Any, windows: Any, bins: Any, totals: Array
) -> None:
    """Run `record_bins.bin_records` on a block."""
    kernel = record_bins.bin_records[key_type(block.dtype)]
    for view, tile in record_views(block, absolute):
        kernel(view, tile, reading, windows, bins, totals, _places())


def sifted(
    block: Block, absolute: bool, reading: Any, windows: Any, intervals: Any
) -> Iterator[tuple[Any, int]]:
    """Yield scratch `Records`, and how many there are, until all in `intervals` have been given."""
    kernel = record_bins.sift[key_type(block.dtype)]
    out: Any = (
        scratch("sifted keys", _SIFTED, key_dtype(block.dtype)),
        scratch("sifted buckets", _SIFTED, np.uint32),
        scratch("sifted weights", _SIFTED, np.float64),
    )
    for view, tile in record_views(block, absolute):
        place = 0
        while place < view[0][0].size:
            place, n = kernel(view, tile, place, reading, windows, intervals, out, _places())
            if n:
                yield out, n


class WeightTotals:
    """For each slice, the sum, sum of squares, least and greatest of its weights."""

    def __init__(self, slices: int) -> None:
        self.table = np.zeros((slices, TOTALS))
        self.table[:, LIGHTEST] = np.inf

    def merge(self, other: Self) -> None:
        own, theirs = self.table, other.table
        with np.errstate(over="ignore", invalid="ignore"):  # Then `scales` asks for another try.
            own[:, :LIGHTEST] += theirs[:, :LIGHTEST]
        own[:, LIGHTEST] = np.minimum(own[:, LIGHTEST], theirs[:, LIGHTEST])
        own[:, HEAVIEST] = np.maximum(own[:, HEAVIEST], theirs[:, HEAVIEST])

    def scales(self) -> Array | None:
        """Return a power of two for each slice's weights, if some were too large or too small."""
        exponents = np.frexp(self.table[:, HEAVIEST])[1]
        extreme = abs(exponents) > _SAFE_EXPONENT
        return np.ldexp(1.0, -exponents.clip(-1000, 1000) * extreme) if extreme.any() else None


class Collected:
    """Copies of records, each in a numbered bucket. It keeps none if there are too many."""

    def __init__(self, dtype: DType, weighted: bool, allowance: Allowance) -> None:
        """The `allowance` is a number of records."""
        self._dtype, self._weighted, self._allowance = key_dtype(dtype), weighted, allowance
        self._parts: list[tuple[Array, Array, Array]] = []
        self.size = 0
        """How many records were added, whether or not they were kept."""

    @staticmethod
    def bytes_per_record(dtype: DType, weighted: bool) -> int:
        """Return what a record takes, together with its copy in order of bucket."""
        return 4 + 2 * (key_dtype(dtype).itemsize + 8 * weighted)

    @property
    def is_full(self) -> bool:
        return self._allowance.left < 0

    def add(self, records: tuple[Array, Array, Array], n: int) -> None:
        self.size += n
        self._allowance.left -= n
        if n and not self.is_full:
            keys, buckets, weights = records
            weights = weights[: n * self._weighted]
            self._parts.append((keys[:n].copy(), buckets[:n].copy(), weights.copy()))

    def merge(self, other: Self) -> None:
        self.size += other.size
        self._parts += other._parts

    def sizes(self, buckets: int) -> Array:
        sizes = np.zeros(buckets, np.int64)
        for _, own, _ in self._parts:
            record_sort.count_buckets(own, sizes)
        return sizes

    def totals(self, buckets: int) -> WeightTotals:
        """Return the totals of each bucket's weights, after scaling those that need it."""
        totals = WeightTotals(buckets * self._weighted)
        for _, own, weights in self._parts if self._weighted else ():
            total_weights(own, weights, totals.table)
        if (scales := totals.scales()) is None:
            return totals
        self._parts = [
            (keys, own, np.maximum(weights * scales[own], record_bins.SMALLEST))
            for keys, own, weights in self._parts
        ]
        return self.totals(buckets)

    def by_bucket(self, sizes: Array) -> tuple[Array, Array, Array]:
        """Give up the records. Return their keys and weights, and where each bucket starts.

        With weights, a bucket's keys are distinct and ascend. Without, they are followed by the
        room that selecting among them needs.
        """
        starts, dtype = np.zeros(len(sizes) + 1, np.int64), dtypes.of(self._dtype)
        np.cumsum(sizes, out=starts[1:])
        room = starts[-1] + selection.SLACK + sizes.max() * self._weighted
        keys, weights = np.empty(room, self._dtype), np.empty(room * self._weighted)
        cursors = starts.copy()
        while self._parts:
            record_sort.distribute[dtype](*self._parts.pop(), cursors, keys, weights)
        if self._weighted:
            ends = np.empty(sizes.max() // record_sort.PART + 1, np.int64)
            record_sort.sort_buckets[dtype](keys, weights, starts, ends)
        return keys, weights, starts
