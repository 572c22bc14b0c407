"""Choosing who reads the data: threads, Dask, or a reducer for a stream that is seen once."""

from typing import Any

from ogive.core.checks import flag
from ogive.core.errors import ArgumentError
from ogive.core.messages import argument
from ogive.executors import driver, short_slices
from ogive.executors.threads import ThreadExecutor
from ogive.inputs.kinds import open_input
from ogive.inputs.libraries import library_of
from ogive.inputs.source import Source
from ogive.inputs.spec import InputSpec
from ogive.stats.builder import ResultBuilder
from ogive.stats.request import Request
from ogive.stats.statistics import requested
from ogive.stats.statistics.quantiles import check_takes_weights


def source_of(data: Any, spec: InputSpec, request: Request) -> Source:
    spec = spec.replace(nodata=request.nodata, memory=request.memory)
    if spec.equal_samples is not False:
        checked_equal_samples(spec.equal_samples, request)
    if (spec.weights is not None or spec.equal_samples is True) and len(request.q):
        check_takes_weights(request.method)
    source = open_input(data, spec)
    given = spec.weights is not None, spec.by is not None, spec.equal_samples
    assert given == (source.weighted, source.grouped, source.equal_samples), "options were lost"
    if source.grouped and not source.group_names and library_of(spec.by):
        name = getattr(spec.by, "name", None)
        source.group_names = (name,) if isinstance(name, str) and name else ()
    return source


def checked_equal_samples(equal_samples: Any, request: Request) -> bool:
    if flag("equal_samples", equal_samples) and request.ddof:
        raise ArgumentError(
            argument("equal_samples")
            + " scales the weights, so they count nothing and "
            + argument("ddof", request.ddof)
            + " has no meaning; leave it out"
        )
    return bool(equal_samples)


def measure(source: Source, request: Request) -> ResultBuilder:
    if not source.in_memory:  # The first call on an array need not wait for these imports.
        from ogive.inputs.dask.source import DaskSource
        from ogive.inputs.streamed import Streamed

        if isinstance(source, DaskSource):
            from ogive.executors.dask.executor import executor_for

            return driver.measure(source, request, executor_for)
        if isinstance(source, Streamed):
            from ogive.measure.metering.streams import measure_stream

            return measure_stream(source, request)
    if source.grouped or (len(request.q) and source.tiles()):
        from ogive.executors import tiles

        return driver.measure(source, request, tiles.executor_for)
    if requested(request) == {"moments"} and short_slices.suits(source):
        return driver.measure(source, request, short_slices.ShortSliceExecutor)
    return driver.measure(source, request, ThreadExecutor)
