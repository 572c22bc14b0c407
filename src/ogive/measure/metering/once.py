"""Measuring any source: one that cannot be read again goes through a ledger."""

from contextlib import closing

from ogive.measure import engine
from ogive.measure.progress import Progress
from ogive.measure.request import Request, size_in_bytes
from ogive.measure.results import Results
from ogive.runners.source import Source
from ogive.runners.streamed import Streamed

_INSTEAD = (
    "pass a function that returns a fresh iterator, which can be read again, or use a Meter with "
    "max_count=n (exact; it keeps only the tails), rtol=r (bounded) or more disk"
)


def measure(source: Source, request: Request) -> Results:
    if source.in_memory:  # Its first call need not wait for the imports below.
        return engine.measure(source, request)
    from ogive.measure.metering.ledger import DISK, Ledger, budget_of
    from ogive.runners.cluster.source import Scattered
    from ogive.runners.retained import Retained

    if isinstance(source, Scattered):
        from ogive.measure import cluster

        return engine.measure(source, request, cluster.fill)
    if not isinstance(source, Streamed) or source.replayable:
        return engine.measure(source, request)
    budget = budget_of(request, size_in_bytes("disk", DISK), None)
    ledger = Ledger(request, source.axes, budget, advice=_INSTEAD)
    try:
        with Progress(0, request.progress) as progress, closing(source.groups()) as groups:
            for entries in groups:
                ledger.add(entries, [source.mask] * len(entries))
                progress.advance(sum(entry.values.nbytes for _, entry in entries))
                del entries
        if ledger.book is None:  # Its arrays were all empty.
            return engine.measure(Retained(source.form), request)
        source.dtype = ledger.book.intake.form.dtype
        return ledger.results(source)
    finally:
        ledger.clear()
