"""From plans' findings to the arrays that callers receive."""

import math
from typing import Any

import numpy as np

from ogive.core.dtypes import Array, DType
from ogive.core.errors import DataError
from ogive.inputs.source import Source
from ogive.kernels import finish
from ogive.kernels.coding import coding
from ogive.kernels.tables import (
    COUNT,
    COUNTS,
    GREATEST,
    HISTOGRAM_BINS,
    LEAST,
    MASKED,
    MET_EMPTY,
    MET_NAN,
    NANS,
)
from ogive.stats.plan import PlanOutput
from ogive.stats.request import Request
from ogive.stats.result import Histogram, Stats, element_dtype, quantile_dtype


def decoded(words: Array, dtype: DType, absolute: bool, picked: bool = True) -> Array:
    """Return the words in which kernels give values as the numbers that they are."""
    if words.itemsize == 4:
        return words.view(np.float32)
    if dtype.kind == "f" or not picked:
        return words.view(np.float64)
    return words.view(np.uint64) if coding(dtype, absolute).bias else words


def nan_error() -> DataError:
    return DataError('the data holds NaN, and nan_policy is "raise"; "omit" leaves NaN out')


class ResultBuilder:
    """The results of every slice. Threads may `put` different groups at once."""

    def __init__(self, source: Source, request: Request) -> None:
        self._source, self._request = source, request
        self.rtol = 0.0
        self._shape = source.keepdims_shape if request.keepdims else source.result_shape
        slices, kind = math.prod(source.shape), (source.dtype, request.absolute, source.unit)
        self.dtype = quantile_dtype(*kind, request.method.picks)
        self._quantiles = np.empty((len(request.q), slices), self.dtype.numpy)
        # Quantiles alone need no array of counts.
        self._empty = False
        slices *= request.moments
        self._counts = np.empty((COUNTS, slices), np.int64)
        self._extremes = np.empty((2, slices), element_dtype(*kind).numpy)
        self._moments = np.empty((3, slices))
        slices *= request.histogram
        self._bins, self._grids = (
            np.empty((slices, HISTOGRAM_BINS), np.int64),
            np.empty((3, slices)),
        )

    def put(self, first: int | Array, slices: int, found: PlanOutput) -> None:
        """Take the findings of the slices from `first` on, or of those that it lists."""
        request, source, counts = self._request, self._source, found.counts
        met, void = found.met, None
        if counts is not None:
            met = MET_NAN * counts[NANS].any() + MET_EMPTY * (not counts[COUNT].all())
            if met:
                void = (counts[COUNT] == 0) | (counts[NANS] > 0) & (request.nan_policy != "omit")
        self._note(met)
        part = first if isinstance(first, np.ndarray) else slice(first, first + slices)
        if found.answers is not None:
            answers = found.answers if request.order is None else found.answers[request.order]
            values = decoded(answers, source.dtype, request.absolute, request.method.picks)
            self._fill(self._quantiles, part, values, void, source.scale)
        if found.moments is not None and counts is not None:
            moments = np.empty((3, slices))
            code = coding(source.dtype, request.absolute)
            finish.conclude(code, float(request.ddof), found.moments, moments)
            if source.scale != 1:
                moments /= [[source.scale], [source.scale**2], [source.scale]]
            extremes = decoded(found.moments[LEAST : GREATEST + 1], source.dtype, request.absolute)
            self._counts[:, part] = counts
            self._fill(self._moments, part, moments, void, 1)
            self._fill(self._extremes, part, extremes, void, source.scale)
        if found.bins is not None:
            self._bins[part], self._grids[:, part] = found.bins, found.grids

    def _note(self, met: int) -> None:
        if met & MET_EMPTY:
            self._empty = True
        if met & MET_NAN and self._request.nan_policy == "raise":
            raise nan_error()

    @staticmethod
    def _fill(out: Array, part: Any, values: Array, void: Array | None, scale: int) -> None:
        if scale != 1:
            values = values / scale
        if void is not None and out.dtype.kind == "f":
            values = np.where(void, np.nan, values)
        out[:, part] = values

    def quantiles(self) -> Any:
        """Return the result of `quantile`."""
        self._check_filled()
        values = self._arranged(self._quantiles)
        return values[0] if self._request.scalar else values

    def resident_quantiles(self) -> Any:
        """Return the same as a tensor, if a GPU holds it."""
        return None

    def _check_filled(self) -> None:
        if self._empty and self._quantiles.dtype.kind != "f":
            raise DataError(
                f"a slice has no values to count, and method {self._request.method_name!r} gives "
                f'{self.dtype}, which has no NaN; use method="linear" or convert to floats'
            )

    def stats(self) -> Stats:
        request, source = self._request, self._source
        extremes, quantiles = self._extremes, self._quantiles
        if self._empty:  # Integers have no NaN with which to say so.
            extremes, quantiles = (
                x if x.dtype.kind == "f" else np.where(self._counts[COUNT], x, np.nan)
                for x in (extremes, quantiles)
            )
        counts, extremes, moments = map(self._shaped, (self._counts, extremes, self._moments))
        return Stats(
            count=counts[COUNT],
            nans=counts[NANS],
            masked=counts[MASKED],
            min=extremes[0],
            max=extremes[1],
            mean=moments[0],
            var=moments[1],
            std=moments[2],
            q=request.q,
            quantiles=self._shaped(quantiles),
            histogram=self._histogram() if request.histogram else None,
            skipped=source.skipped,
            dtype=source.dtype.name,
            method=request.method_name,
            ddof=request.ddof,
            abs=request.absolute,
            unit=source.unit,
            rtol=self.rtol,
        )

    def _shaped(self, rows: Array) -> Array:
        rows.flags.writeable = False
        return self._arranged(rows)

    def _arranged(self, rows: Array) -> Array:
        """Return `[row, slice]` with the kept axes in place of the slices."""
        if order := self._source.order:
            rows = rows.reshape(len(rows), *self._source.shape).transpose(0, *np.add(order, 1))
        return rows.reshape(len(rows), *self._shape)

    def _histogram(self) -> Histogram:
        start, width, used = self._grids[:, :, None]
        bins, largest = int(used.max(initial=1)), np.finfo(np.float64).max
        with np.errstate(over="ignore"):
            edges = np.clip((start + np.arange(bins + 1)) * width, -largest, largest)
        arrays = self._bins[:, :bins].copy(), edges / self._source.scale
        return Histogram(*(np.moveaxis(self._shaped(array.T), 0, -1) for array in arrays))
