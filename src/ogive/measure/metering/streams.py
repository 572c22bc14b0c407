"""Measuring a stream: once through a reducer, or in as many passes as it takes."""

from contextlib import closing
from functools import partial

from ogive.core.progress import Progress
from ogive.executors import driver
from ogive.executors.threads import ThreadExecutor
from ogive.inputs.retained import Retained
from ogive.inputs.streamed import Streamed
from ogive.stats.builder import ResultBuilder
from ogive.stats.request import Request

_ADVICE = (
    "pass a function that returns a fresh iterator, which can be read again, or use a Meter with "
    "max_count=n (exact; it keeps only the tails), rtol=r (bounded) or more disk"
)


def measure_stream(source: Streamed, request: Request) -> ResultBuilder:
    if source.equal_samples:
        from ogive.measure.equal_samples import equalised

        # A pass may give the arrays in any order, so each is scaled as it comes.
        source.reweigh(partial(equalised, axes=source.axes, request=request))
    if source.replayable:
        return driver.measure(source, request, ThreadExecutor)
    return _measure_once(source, request)


def _measure_once(source: Streamed, request: Request) -> ResultBuilder:
    from ogive.measure.metering.reducer import StreamingReducer, retention_of
    from ogive.measure.metering.results import results_of

    reducer = StreamingReducer(source.axes, retention_of(request, _ADVICE))
    try:
        with Progress(0, request.progress) as progress, closing(source.batches()) as batches:
            for entries, companions in batches:
                reducer.add(entries, companions)
                progress.advance(sum(entry.values.nbytes for _, entry in entries))
                del entries, companions
        if reducer.state is None:  # Its arrays were all empty.
            return driver.measure(Retained(source.schema), request, ThreadExecutor)
        source.dtype = reducer.state.schema.dtype
        return results_of(reducer, source)
    finally:
        reducer.clear()
