"""Measuring any source: one that cannot be read again goes through a ledger."""

from contextlib import closing

from ogive.core.progress import Progress
from ogive.executors import driver
from ogive.inputs.source import Source
from ogive.inputs.streamed import Streamed
from ogive.stats.builder import ResultBuilder
from ogive.stats.request import Request, size_in_bytes

_INSTEAD = (
    "pass a function that returns a fresh iterator, which can be read again, or use a Meter with "
    "max_count=n (exact; it keeps only the tails), rtol=r (bounded) or more disk"
)


def measure(source: Source, request: Request) -> ResultBuilder:
    if source.in_memory:  # Its first call need not wait for the imports below.
        return driver.measure(source, request)
    from ogive.inputs.dask.source import DaskSource
    from ogive.inputs.retained import Retained
    from ogive.measure.metering.reducer import DISK, StreamingReducer, budget_of

    if isinstance(source, DaskSource):
        from ogive.executors.dask import executor

        return driver.measure(source, request, executor.fill)
    if not isinstance(source, Streamed) or source.replayable:
        return driver.measure(source, request)
    budget = budget_of(request, size_in_bytes("disk", DISK), None)
    reducer = StreamingReducer(request, source.axes, budget, advice=_INSTEAD)
    try:
        with Progress(0, request.progress) as progress, closing(source.groups()) as groups:
            for entries in groups:
                reducer.add(entries, [source.mask] * len(entries))
                progress.advance(sum(entry.values.nbytes for _, entry in entries))
                del entries
        if reducer.state is None:  # Its arrays were all empty.
            return driver.measure(Retained(source.form), request)
        source.dtype = reducer.state.buffer.form.dtype
        return reducer.results(source)
    finally:
        reducer.clear()
