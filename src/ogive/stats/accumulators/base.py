"""What a meter keeps of the data for each statistic.

A keeper never changes. A batch is scanned into a fresh tally, which then takes in the old one, so
whatever fails on the way leaves the old keeper whole.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from ogive.core.device_array import DeviceArray
from ogive.core.dtypes import BOOL, Array, DType
from ogive.inputs.retained import Chunk, Chunks, Retain, on_host
from ogive.inputs.store import Mark, Store, rows_of
from ogive.kernels import finish
from ogive.kernels.coding import key_dtype
from ogive.kernels.pages import logged
from ogive.kernels.tables import COUNTS, HIGH, HISTOGRAM_START, INSIDE, LOW, NANS
from ogive.stats.accumulators.saved import array_in, require
from ogive.stats.plan import Plan, Reduction
from ogive.stats.plans.histogram import Binned, Bins
from ogive.stats.plans.moments import Moments, Sums
from ogive.stats.plans.tail import Tail, Tails

_MERGES = 256
_BINNED_AT_ONCE = 256


class Accumulator(ABC):
    name: ClassVar[str]
    """Its key in a saved state."""
    plan: Plan[Any]
    store: Store | None = None
    _mark = Mark()
    """How much of the store is this keeper's."""

    def scanning(self, lasting: bool) -> Plan[Any]:
        """Return the plan for one more batch, which may be only for a look at the results."""
        return self.plan

    @abstractmethod
    def tally(self) -> Any:
        """Return the tally of all the data, which `plan.finish` may have."""

    @abstractmethod
    def plus(self, tally: Any) -> Self:
        """Return the keeper of this data and that of `tally`, which must not be used afterwards."""

    @abstractmethod
    def dump(self) -> dict[str, Any]:
        """Return the tally as plain values and arrays, which must not be changed."""

    @abstractmethod
    def read(self, dump: Mapping[str, Any]) -> Any:
        """Return the tally in a dump. It may come from a file, and kernels check no bounds."""

    def has_nan(self) -> bool:
        """Tell whether the data holds NaN. Only a book's first keeper is asked."""
        return bool(self.tally().counts[NANS].any())

    def compacted(self) -> Self:
        """Return a keeper of the same data that takes less room, if that is worth the time."""
        return self

    def restore(self) -> None:
        """Give back the storage of all keepers that were made from this one."""
        if self.store:
            self.store.rewind(self._mark)

    def _writable(self, lasting: bool) -> Store | None:
        """Return the store for one more batch, or None if that is only for a look."""
        if lasting and self.store and self.store.mark != self._mark:  # A fork cut a change short.
            self.restore()
        return self.store if lasting else None

    def _with(self, **fields: Any) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), **fields)
        return other


def counts_in(dump: Mapping[str, Any], slices: int) -> Array:
    counts = array_in(dump, "counts", np.int64, (COUNTS, slices))
    require((counts >= 0).all(), "counts")
    return counts


class MomentsAccumulator(Accumulator):
    """Tallies merge like the digits of a counter, so that rounding cannot build up."""

    name = "moments"

    def __init__(self, reduction: Reduction) -> None:
        self.plan: Moments = Moments(reduction)
        self._digits: tuple[Sums | None, ...] = ()
        self._added = 0

    def tally(self) -> Sums:
        total = self.plan.start()
        for digit in filter(None, self._digits):
            total.merge(digit)
        return total

    def plus(self, tally: Sums) -> Self:
        digits, level = list(self._digits), 0
        while True:
            digits += [None] * (level == len(digits))
            if digit := digits[level]:
                tally.merge(digit)
            if (self._added + 1) % _MERGES ** (level + 1):
                digits[level] = tally
                return self._with(_digits=tuple(digits), _added=self._added + 1)
            digits[level], level = None, level + 1

    def dump(self) -> dict[str, Any]:
        return {"table": self.tally().table}

    def read(self, dump: Mapping[str, Any]) -> Sums:
        tally = self.plan.start()
        tally.table[:] = array_in(dump, "table", np.int64, tally.table.shape)
        require((tally.table[:COUNTS] >= 0).all(), "counts")
        return tally


class HistogramAccumulator(Accumulator):
    name = "histogram"

    def __init__(self, reduction: Reduction) -> None:
        self.plan: Bins = Bins(reduction)
        self._tally = self.plan.start()

    def tally(self) -> Binned:
        return self._tally

    def plus(self, tally: Binned) -> Self:
        own = self._tally
        tally.counts += own.counts
        # Merging destroys the other table, so it gets copies, of a few slices at a time.
        for first in range(0, len(own.table), _BINNED_AT_ONCE):
            rows = slice(first, first + _BINNED_AT_ONCE)
            finish.merge_bins(own.code, own.precision, tally.table[rows], own.table[rows].copy())
        return self._with(_tally=tally)

    def dump(self) -> dict[str, Any]:
        return {"counts": self._tally.counts, "table": self._tally.table}

    def read(self, dump: Mapping[str, Any]) -> Binned:
        tally = self.plan.start()
        tally.counts += counts_in(dump, len(tally.table))
        tally.table[:] = array_in(dump, "table", np.int64, tally.table.shape)
        code, (low, high) = tally.code, tally.table[:, :HISTOGRAM_START].T
        infinite = code.floating
        finite = (low >= code.low + (infinite and code.low < 0)) & (high <= code.high - infinite)
        require((finite | (low == code.high) & (high == code.low)).all(), "the histogram's range")
        return tally


class TailsAccumulator(Accumulator):
    name = "tails"

    def __init__(self, plan: Tail) -> None:
        self.plan: Tail = plan
        self._tally = plan.start()

    def scanning(self, lasting: bool) -> Tail:
        plan = copy.copy(self.plan)
        plan.bounds = self._tally.bounds
        return plan

    def tally(self) -> Tails:
        tally = self.plan.start()
        tally.merge(self._tally)
        return tally

    def plus(self, tally: Tails) -> Self:
        tally.merge(self._tally)
        tally.prune()
        return self._with(_tally=tally.frozen())

    def dump(self) -> dict[str, Any]:
        tally, plan = self.tally(), self.plan
        tally.tighten()
        sizes = tally.about[:, INSIDE]
        keys, starts = finish.unpack(tally, sizes)
        return {
            "counts": tally.counts,
            "bounds": tally.bounds[plan.inner],
            "on_ends": tally.about[plan.on_end],
            "sizes": sizes,
            "keys": keys[: starts[-1]].copy(),
        }

    def read(self, dump: Mapping[str, Any]) -> Tails:
        plan, reduction, tally = self.plan, self.plan.reduction, self.plan.start()
        bounds, on_ends, sizes = (
            array_in(dump, name, np.int64, plan.ends.shape)
            for name in ("bounds", "on_ends", "sizes")
        )
        keys = array_in(dump, "keys", key_dtype(reduction.dtype), (None,))
        require(((sizes >= 0) & (sizes <= len(keys))).all() and sizes.sum() == len(keys), "sizes")
        require(
            ((bounds >= plan.bounds[:, LOW]) & (bounds <= plan.bounds[:, HIGH])).all(), "bounds"
        )
        tally.counts += counts_in(dump, reduction.slices)
        tally.bounds[plan.inner], tally.about[plan.on_end] = bounds, on_ends
        tally.about[:, INSIDE] = sizes
        tally.lend([logged(keys, sizes)])
        return tally


class ValuesAccumulator(Accumulator):
    """Its quantiles take further passes, over `Retained(form, keeper.tally().chunks)`."""

    name = "values"
    store: Store

    def __init__(self, reduction: Reduction, store: Store) -> None:
        self.plan = Retain(None)
        self._reduction, self.store = reduction, store
        self._chunks: list[Chunk] = []

    def scanning(self, lasting: bool) -> Retain:
        return Retain(self._writable(lasting))

    def tally(self) -> Chunks:
        return Chunks(list(self._chunks))

    def plus(self, tally: Chunks) -> Self:
        return self._with(_chunks=self._chunks + tally.chunks, _mark=self.store.mark)

    def dump(self) -> dict[str, Any]:
        """The chunks are read one at a time, as they are asked for."""
        return {"chunks": (dumped(chunk, self._reduction.dtype) for chunk in self._chunks)}

    def read(self, dump: Mapping[str, Any]) -> Chunks:
        plan = self.scanning(True)
        return Chunks([plan.kept(chunk_in(saved, self._reduction)) for saved in dump["chunks"]])


def dumped(chunk: Chunk, dtype: DType) -> dict[str, Any]:
    """Return a chunk as plain values and arrays, wherever it is kept."""
    if isinstance(chunk.values, DeviceArray):
        mask = chunk.mask and on_host(chunk.mask, BOOL)
        return chunk._replace(values=on_host(chunk.values, dtype), mask=mask)._asdict()
    rows = range(chunk.values.shape[0])
    mask = None if chunk.mask is None else rows_of(chunk.mask, rows)
    return chunk._replace(values=rows_of(chunk.values, rows), mask=mask)._asdict()


def chunk_in(saved: Mapping[str, Any], reduction: Reduction) -> Chunk:
    """Return the chunk that was `dumped`, once it is checked."""
    first, nodata = saved["first"], saved["nodata"]
    values = array_in(saved, "values", reduction.dtype.storage, (None, None))
    mask = None if saved["mask"] is None else array_in(saved, "mask", bool, values.shape)
    require(type(first) is int and 0 <= first <= reduction.slices - len(values), "first")
    require(values.size and (nodata is None or isinstance(nodata, int | float)), "a chunk")
    return Chunk(first, values, mask, nodata)
