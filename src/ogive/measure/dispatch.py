"""Choosing who reads the data: threads, Dask, or a reducer for a stream that is seen once."""

from contextlib import closing
from typing import TYPE_CHECKING, Any

from ogive.core.checks import flag
from ogive.core.errors import ArgumentError
from ogive.core.messages import argument
from ogive.core.progress import Progress
from ogive.executors import driver
from ogive.executors.threads import ThreadExecutor
from ogive.inputs.companions import companions_of
from ogive.inputs.kinds import open_input
from ogive.inputs.libraries import library_of
from ogive.inputs.source import Source
from ogive.inputs.spec import InputSpec
from ogive.stats.builder import ResultBuilder
from ogive.stats.request import Request
from ogive.stats.statistics.quantiles import check_takes_weights

if TYPE_CHECKING:
    from ogive.inputs.streamed import Streamed

_ADVICE = (
    "pass a function that returns a fresh iterator, which can be read again, or use a Meter with "
    "max_count=n (exact; it keeps only the tails), rtol=r (bounded) or more disk"
)


def source_of(data: Any, spec: InputSpec, request: Request) -> Source:
    spec = spec.replace(nodata=request.nodata, memory=request.memory)
    if (
        spec.equal_samples is not False
        and flag("equal_samples", spec.equal_samples)
        and request.ddof
    ):
        raise ArgumentError(
            argument("equal_samples")
            + " scales the weights, so they count nothing and "
            + argument("ddof", request.ddof)
            + " has no meaning; leave it out"
        )
    if (spec.weights is not None or spec.equal_samples is True) and len(request.q):
        check_takes_weights(request.method)
    source = open_input(data, spec)
    given = spec.weights is not None, spec.by is not None, spec.equal_samples
    assert given == (source.weighted, source.grouped, source.equal_samples), "options were lost"
    if source.grouped and not source.group_names and library_of(spec.by):
        name = getattr(spec.by, "name", None)
        source.group_names = (name,) if isinstance(name, str) and name else ()
    return source


def measure(source: Source, request: Request) -> ResultBuilder:
    if not source.in_memory:  # The first call on an array need not wait for these imports.
        from ogive.inputs.dask.source import DaskSource
        from ogive.inputs.streamed import Streamed

        if isinstance(source, DaskSource):
            from ogive.executors.dask.executor import executor_for

            return driver.measure(source, request, executor_for)
        if isinstance(source, Streamed) and not source.replayable:
            return _measure_once(source, request)
    return driver.measure(source, request, ThreadExecutor)


def _measure_once(source: "Streamed", request: Request) -> ResultBuilder:
    from ogive.inputs.retained import Retained
    from ogive.measure.metering.reducer import StreamingReducer, retention_of

    reducer = StreamingReducer(source.axes, retention_of(request, _ADVICE))
    try:
        with Progress(0, request.progress) as progress, closing(source.batches()) as batches:
            for entries in batches:
                reducer.add(entries, [companions_of(source.mask)] * len(entries))
                progress.advance(sum(entry.values.nbytes for _, entry in entries))
                del entries
        if reducer.state is None:  # Its arrays were all empty.
            return measure(Retained(source.schema), request)
        source.dtype = reducer.state.buffer.schema.dtype
        return reducer.results(source)
    finally:
        reducer.clear()
