"""What `ogive stats` shows of an outcome: a table for people, or JSON."""

from collections.abc import Sequence
from dataclasses import replace

from rich.console import Group, RenderableType
from rich.segment import Segment, Segments

from ogive.cli import pixels
from ogive.cli.measuring import Measured, Outcome
from ogive.sources.faults import counted
from ogive.stats import document, file
from ogive.stats.display.table import Entry, tabulate
from ogive.stats.display.terminal import Printed


def as_json(outcome: Outcome) -> str:
    if not outcome.each:
        return file.dumps(outcome.results[0].stats.to_dict())
    each = {samples[0].name: stats.to_dict() for samples, stats in outcome.results}
    return file.dumps({"format": document.FORMAT, "each": each, "skipped": list(outcome.skipped)})


def for_screen(outcome: Outcome) -> RenderableType:
    table = Printed(tabulate(subject(outcome), entries(outcome), outcome.skipped))
    if line := normalize_line(outcome):
        return Group(table, Segments([Segment.line(), Segment(line), Segment.line()]))
    return table


def entries(outcome: Outcome) -> list[Entry]:
    return [
        Entry(x.stats, x.samples[0].name if outcome.each else "", _labels(outcome, x))
        for x in outcome.results
    ]


def _labels(outcome: Outcome, measured: Measured) -> Sequence[str]:
    """Return the names of a result's channels, or none if they go by their numbers."""
    if not outcome.job.by_channel(outcome.catalog) or not measured.stats.count.shape:
        return ()
    if tables := replace(outcome.catalog, samples=measured.samples).tables:
        return tables[0].columns[0].positions if outcome.each else tables[0].channels
    return pixels.channel_names(measured)


def subject(outcome: Outcome) -> str:
    if tables := [x for x in outcome.catalog.tables if x.path not in outcome.skipped]:
        rows = counted(sum(table.rows for table in tables), "row")
        return f"{outcome.catalog.subject(len(tables))}, {rows}"
    return outcome.catalog.subject(sum(len(x.samples) for x in outcome.results))


def normalize_line(outcome: Outcome) -> str | None:
    catalog, job, each, results, _ = outcome
    whole = not each and (job.by_channel(catalog) or job.per is None)
    return pixels.normalize_line(results[0]) if catalog.kind == "image" and whole else None
