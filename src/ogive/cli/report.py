"""What `ogive stats` shows of an outcome: a table for people, or JSON."""

from rich.console import Group, RenderableType
from rich.segment import Segment, Segments

from ogive.cli import pixels
from ogive.cli.measuring import Outcome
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
    catalog, job, each, results, _ = outcome
    channels = job.by_channel(catalog)
    return [
        Entry(
            x.stats, x.samples[0].name if each else "", pixels.channel_names(x) if channels else ()
        )
        for x in results
    ]


def subject(outcome: Outcome) -> str:
    return outcome.catalog.subject(sum(len(x.samples) for x in outcome.results))


def normalize_line(outcome: Outcome) -> str | None:
    catalog, job, each, results, _ = outcome
    whole = not each and (job.by_channel(catalog) or job.per is None)
    return pixels.normalize_line(results[0]) if catalog.kind == "image" and whole else None
