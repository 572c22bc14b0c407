"""The histogram: exact counts of each slice's finite values in at most 256 equal bins."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.inputs.source import Source
from ogive.kernels.tables import HISTOGRAM_BINS
from ogive.stats.accumulators.base import Accumulator, Retention
from ogive.stats.fields import Field, ResultType, damaged, from_lists, to_lists
from ogive.stats.plan import ORDERED_TALLIES, PlanChoice, PlanOutput, Reduction
from ogive.stats.request import Request
from ogive.stats.statistics.base import Measurement, Statistic


class Histogram(NamedTuple):
    """Exact counts of each slice's values in bins, which the last axis follows."""

    counts: Array
    """How many values lie in each bin or, with weights, the float64 sum of their weights."""
    edges: Array
    """Each slice's own. Bin i holds the values from `edges[..., i]` up to but not the next.

    If the edges were given, the last bin also holds the values on its upper edge.
    """


Histogram.__module__ = "ogive.stats.result"  # Pickles have named it there since the first release.


def bin_dtype(weighted: bool) -> np.dtype[Any]:
    return np.dtype(np.float64 if weighted else np.int64)


class HistogramField(Field):
    """Its buffer has the counts `[slice, bin]`, and the rows of the grids with the scale."""

    def allocate(self, slices: int, types: ResultType) -> tuple[Array, Array]:
        return np.empty((slices, HISTOGRAM_BINS), bin_dtype(types.weighted)), np.empty((4, slices))

    def store(self, buffer: Any, slices: slice | Array, values: Any, void: Array | None) -> None:
        buffer[0][slices], buffer[1][:3, slices], buffer[1][3, slices] = values

    def assemble(self, buffer: Any, shaped: Callable[[Array], Any], counts: Array | None) -> Any:
        start, width, used, scale = buffer[1][:, :, None]
        bins, largest = int(used.max(initial=1)), np.finfo(np.float64).max
        with np.errstate(over="ignore"):
            edges = np.clip((start + np.arange(bins + 1)) * width, -largest, largest)
        arrays = buffer[0][:, :bins].copy(), edges / scale
        return Histogram(*(np.moveaxis(shaped(array.T), 0, -1) for array in arrays))

    def at(self, value: Histogram, index: tuple[Any, ...]) -> Histogram:
        return Histogram(value.counts[index], value.edges[index])

    def encode(self, value: Histogram) -> dict[str, Any]:
        content = {"counts": to_lists(value.counts), "edges": to_lists(value.edges)}
        hidden = not value.counts.size and value.counts.shape[-1] > 1  # Empty lists have no shape.
        return content | {"bins": value.counts.shape[-1]} if hidden else content

    def decode(self, content: Any, counts: Array, types: ResultType) -> Histogram | None:
        if content is None:
            return None
        if not isinstance(content, Mapping):
            raise damaged(self.name, content)
        found = from_lists(self.name, content.get("counts"), bin_dtype(types.weighted))
        bins = found.shape[-1] if found.ndim and found.size else content.get("bins", 1)
        if type(bins) is not int or bins < 1:
            raise damaged(self.name, content)
        return Histogram(
            from_lists(self.name, content["counts"], found.dtype, (*counts.shape, bins)),
            from_lists(self.name, content.get("edges"), np.dtype("f8"), (*counts.shape, bins + 1)),
        )


class HistogramStatistic(Statistic):
    name = "histogram"
    fields = (HistogramField("histogram"),)

    def is_requested(self, request: Request) -> bool:
        return request.histogram

    def plan(self, reduction: Reduction, source: Source) -> PlanChoice:
        from ogive.stats.plans.bins import Bins

        tallies = ORDERED_TALLIES if reduction.weighted else 1
        return PlanChoice(lambda part, _: Bins(part), tallies * Bins.BYTES_PER_SLICE)

    def accumulator(self, reduction: Reduction, retention: Retention) -> Accumulator:
        from ogive.stats.accumulators.histogram import HistogramAccumulator

        return HistogramAccumulator(reduction)

    def finalize(self, output: PlanOutput, measurement: Measurement) -> dict[str, Any]:
        return {"histogram": (*output.tables[self.name], measurement.scale)}
