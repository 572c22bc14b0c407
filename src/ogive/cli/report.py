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
    catalog, job, each, results, skipped = outcome
    channels = job.by_channel(catalog)
    entries = [
        Entry(
            x.stats, x.samples[0].name if each else "", pixels.channel_names(x) if channels else ()
        )
        for x in results
    ]
    subject = catalog.subject(sum(len(x.samples) for x in results))
    table = Printed(tabulate(subject, entries, skipped))
    whole_images = catalog.kind == "image" and not each and (channels or job.per is None)
    if whole_images and (line := pixels.normalize_line(results[0])):
        return Group(table, Segments([Segment.line(), Segment(line), Segment.line()]))
    return table
