"""Collecting the outputs of plans into the arrays that callers receive."""

import math
from functools import cache
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import DataError
from ogive.inputs.source import Source
from ogive.kernels.tables import COUNT, MET_EMPTY, MET_NAN, NANS
from ogive.stats.fields import Field, result_type
from ogive.stats.plan import PlanOutput
from ogive.stats.request import Request
from ogive.stats.result import Stats
from ogive.stats.statistics import requested, statistics_of
from ogive.stats.statistics.base import Measurement, Statistic
from ogive.stats.statistics.quantiles import QuantilesStatistic


def nan_error() -> DataError:
    return DataError('the data holds NaN, and nan_policy is "raise"; "omit" leaves NaN out')


@cache
def _declared(names: frozenset[str]) -> tuple[tuple[Statistic, ...], tuple[Field, ...]]:
    """Return the statistics and their fields. Quantiles are an array even if none is asked for."""
    filled = statistics_of(names | {QuantilesStatistic.name})
    return statistics_of(names), tuple(field for each in filled for field in each.fields)


class ResultBuilder:
    """The results of every slice. Threads may `put` different slices at once."""

    def __init__(self, source: Source, request: Request) -> None:
        self._source, self._request = source, request
        self._measurement = Measurement(request=request, dtype=source.dtype, scale=source.scale)
        self._shape = source.keepdims_shape if request.keepdims else source.result_shape
        self._groups = (len(source.groups),) if source.grouped else ()
        """The leading axis of the results, if there is one."""
        if source.grouped:
            from ogive.stats.groups import check_results

            check_results(len(source.groups), math.prod(source.shape), request)
        types = result_type(
            source.dtype, request.absolute, source.unit, request.method.picks, len(request.q)
        )
        types = types if request.edges is None else types._replace(edges=request.edges)
        weighted = source.weighted or source.equal_samples
        if weighted or source.grouped:
            types = types._replace(weighted=weighted, grouped=source.grouped)
        self.dtype = types.quantile
        self.rtol = 0.0
        self._statistics, self._fields = _declared(requested(request))
        slices = math.prod(self._groups + source.shape)
        self._buffers = {field.name: field.allocate(slices, types) for field in self._fields}
        self._has_empty_slice = False

    def put(self, slices: slice | Array, output: PlanOutput) -> None:
        """Take a plan's output for the slices with these numbers, in each of its groups."""
        if output.groups is not None:
            slices = self._in_groups(slices, output.groups)
        met, void, counts = output.met, None, output.counts
        if counts is not None:
            has_empty = int(np.count_nonzero(counts[COUNT])) < counts.shape[1]
            met = MET_NAN * bool(np.count_nonzero(counts[NANS])) + MET_EMPTY * has_empty
            if met:
                propagates = self._request.nan_policy != "omit"
                void = (counts[COUNT] == 0) | (counts[NANS] > 0) & propagates
        self._note(met)
        for statistic in self._statistics:
            if statistic.name in output.tables:
                values = statistic.finalize(output, self._measurement)
                for field in statistic.fields:
                    field.store(self._buffers[field.name], slices, values[field.name], void)

    def _in_groups(self, slices: slice | Array, groups: range) -> slice | Array:
        each = math.prod(self._source.shape)
        if isinstance(slices, slice):
            if len(numbers := range(each)[slices]) == each:
                return slice(groups.start * each, groups.stop * each)
            slices = np.arange(numbers.start, numbers.stop)
        return np.add.outer(np.arange(groups.start, groups.stop) * each, slices).ravel()

    def _note(self, met: int) -> None:
        if met & MET_EMPTY:
            self._has_empty_slice = True
        if met & MET_NAN and self._request.nan_policy == "raise":
            raise nan_error()

    def quantiles(self) -> Any:
        """Return the result of `quantile`."""
        self._check_filled()
        values = self._arranged(self._buffers["quantiles"])
        return values[0] if self._request.scalar else values

    def values(self, name: str) -> Array:
        """Return a field that has one number for each slice."""
        return self._arranged(self._buffers[name])

    def device_quantiles(self) -> Any:
        """Return the same as a tensor if a GPU holds it, and otherwise None."""
        return None

    def _check_filled(self) -> None:
        if self._has_empty_slice and self.dtype.numpy.kind != "f":
            raise DataError(
                f"a slice has no values to count, and method {self._request.method_name!r} gives "
                f'{self.dtype}, which has no NaN; use method="linear" or convert to floats'
            )

    def stats(self) -> Stats:
        """Return the result of `summarize`."""
        request, source = self._request, self._source
        counts = self._buffers["count"] if self._has_empty_slice else None
        values: dict[str, Any] = {"histogram": None}
        for field in self._fields:
            values[field.name] = field.assemble(self._buffers[field.name], self._shaped, counts)
        stats = Stats(
            **values,
            q=request.q,
            skipped=source.skipped,
            dtype=source.dtype.name,
            method=request.method_name,
            ddof=request.ddof,
            abs=request.absolute,
            unit=source.unit,
            rtol=self.rtol,
            labels=source.labels,
            groups=source.groups.labels if source.grouped else None,
        )
        if source.group_names:
            vars(stats)["_group_names"] = source.group_names
        return stats

    def _shaped(self, rows: Array) -> Any:
        rows.setflags(write=False)
        if rows.ndim == 1 and not (self._source.order or self._groups):
            if not self._shape:
                return rows[0]
            return rows if len(self._shape) == 1 else rows.reshape(self._shape)
        return self._arranged(rows)[()]

    def _arranged(self, rows: Array) -> Array:
        """Replace the last axis, which follows the slices, by the groups and the kept axes."""
        leading = rows.shape[:-1] + self._groups
        if order := self._source.order:
            axes = *range(len(leading)), *(len(leading) + axis for axis in order)
            rows = rows.reshape(leading + self._source.shape).transpose(axes)
        return rows.reshape(leading + self._shape)


def builder_for(source: Source, request: Request) -> ResultBuilder:
    if source.on_device and len(request.q) and not request.moments:
        from ogive.stats.device_builder import DeviceResultBuilder

        return DeviceResultBuilder(source, request)
    return ResultBuilder(source, request)
