"""Exact counts of each slice's values between the caller's edges, as `np.histogram` gives them.

With weights, a bin has the sum of its values' weights.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError
from ogive.core.messages import argument
from ogive.inputs.source import Source
from ogive.kernels.table_tally import TableTally
from ogive.kernels.tables import COUNTS
from ogive.stats.accumulators.base import Accumulator, Retention
from ogive.stats.accumulators.given_bins import GivenBinsAccumulator
from ogive.stats.fields import Field, ResultType, damaged, from_lists
from ogive.stats.plan import ORDERED_TALLIES, Plan, PlanChoice, PlanOutput, Reduction
from ogive.stats.request import Request
from ogive.stats.statistics.base import Measurement, Statistic
from ogive.stats.statistics.histogram import Histogram, HistogramField, bin_dtype

if TYPE_CHECKING:
    from ogive.kernels.cpu.bin_search import Search

_BYTES_PER_EDGE = 128
"""The most memory that one slice takes for each edge, which is while the edges become keys."""


class _CountsField(HistogramField):
    """Its buffer has the counts `[slice, bin]`, and the edges."""

    def allocate(self, slices: int, types: ResultType) -> tuple[Array, Array]:
        assert types.edges is not None
        return np.empty((slices, len(types.edges) - 1), bin_dtype(types.weighted)), types.edges

    def store(self, buffer: Any, slices: slice | Array, values: Any, void: Array | None) -> None:
        buffer[0][slices] = values

    def assemble(self, buffer: Any, shaped: Callable[[Array], Any], counts: Array | None) -> Any:
        found, edges = np.moveaxis(shaped(buffer[0].T), 0, -1), buffer[1]
        return Histogram(found, np.broadcast_to(edges, (*found.shape[:-1], len(edges))))


class _EdgesField(Field):
    """The caller's edges, which all slices share."""

    def allocate(self, slices: int, types: ResultType) -> Array | None:
        return types.edges

    def store(self, buffer: Any, slices: slice | Array, values: Any, void: Array | None) -> None:
        pass

    def assemble(self, buffer: Any, shaped: Callable[[Array], Any], counts: Array | None) -> Any:
        return buffer

    def at(self, value: Any, index: tuple[Any, ...]) -> Any:
        return value

    def decode(self, content: Any, counts: Array, types: ResultType) -> Array:
        if (edges := from_lists(self.name, content, types.real.numpy)).ndim != 1:
            raise damaged(self.name, content)
        return edges


class GivenHistogramStatistic(Statistic):
    name = "given_histogram"
    fields = (
        _CountsField("histogram"),
        _EdgesField("edges", doc="The edges that were given as `histogram`, if any were."),
    )
    survives_widening = True

    def is_requested(self, request: Request) -> bool:
        return request.edges is not None

    def check(self, shape: tuple[int, ...], request: Request) -> None:
        assert request.edges is not None
        if (needed := _BYTES_PER_EDGE * len(request.edges)) > request.memory:
            raise ArgumentError(
                argument("histogram")
                + f" has {len(request.edges):,} edges, which need more memory; give fewer, or "
                + argument("memory", f"{math.ceil(needed / 2**20)}MiB")
            )

    def plan(self, reduction: Reduction, source: Source) -> PlanChoice:
        search = _search(reduction, source.scale)
        tallies = ORDERED_TALLIES if reduction.weighted else 1
        return PlanChoice(lambda part, _: GivenBins(part, search), tallies * 8 * _rows(reduction))

    def accumulator(self, reduction: Reduction, retention: Retention) -> Accumulator:
        return GivenBinsAccumulator(self.name, GivenBins(reduction, _search(reduction, 1)))

    def finalize(self, output: PlanOutput, measurement: Measurement) -> dict[str, Any]:
        return {"histogram": output.tables[self.name], "edges": None}


def _search(reduction: Reduction, scale: int) -> "Search":
    from ogive.kernels.edges import search_for

    assert reduction.edges is not None
    return search_for(reduction.edges, reduction.dtype, reduction.absolute, scale)


def _rows(reduction: Reduction) -> int:
    assert reduction.edges is not None
    return COUNTS + len(reduction.edges) + 1


class GivenBins(Plan[TableTally]):
    """After the counts, its table has rows for what lies below the edges, in each bin and above."""

    copies = True
    scatters = True

    def __init__(self, reduction: Reduction, search: "Search") -> None:
        self._reduction, self._search = reduction, search
        self.ordered = reduction.weighted
        self.footprint = 8 * _rows(reduction) * reduction.slices

    def start(self) -> TableTally:
        from ogive.kernels.edges import merge

        reduction = self._reduction
        return TableTally(_rows(reduction), reduction.slices, partial(merge, reduction.weighted))

    def scan(self, tally: TableTally, block: Block) -> None:
        """The kernel is the CPU's, so a block on a GPU is downloaded a chunk at a time."""
        from ogive.kernels import edges
        from ogive.stats.plans.retain import host_blocks

        for part in host_blocks(block):
            edges.count(part, self._reduction.absolute, self._search, tally.table)

    def finish(self, tally: TableTally) -> PlanOutput:
        bins = tally.table[COUNTS + 1 : -1].view(bin_dtype(self._reduction.weighted))
        return PlanOutput(tally.counts, {GivenHistogramStatistic.name: bins.T})
