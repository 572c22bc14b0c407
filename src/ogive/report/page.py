"""The whole page, which is one file with no script and no network requests."""

from collections.abc import Iterator
from importlib.resources import files
from itertools import islice
from xml.etree.ElementTree import Element, tostring

import ogive
from ogive.report import matrices, samples, values
from ogive.report.content import Content
from ogive.report.markup import section, tag
from ogive.stats.display.table import grouping, tabulate

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_MOST_SKIPPED = 1000
_MOST_NOTES = 50
_SUFFIXES = ("", " k", " M", " G", " T", " P", " E")


def render(content: Content) -> str:
    channels = content.channels
    shown = [channels[number] for number in range(min(len(channels), values.MOST_CHANNELS))]
    found = tabulate(content.subject, shown or channels.entries, ())
    groups = grouping([entry.stats for entry in channels.entries]) if shown else []
    style = tag("style")
    style.text = files("ogive.report").joinpath("style.css").read_text("utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("link", rel="icon", href="data:,"),
        tag("title", f"{content.title} - ogive"),
        style,
    )
    body = tag(
        "body",
        tag("header", tag("h1", content.title), tag("p", ", ".join([found.title, *groups]))),
        tag("nav", *_tiles(content)),
        tag(
            "main",
            values.histograms(content, shown, found),
            values.statistics(content, shown, found),
            matrices.between_channels(content),
            samples.furthest_samples(content),
            samples.shapes(content),
            values.missing(content),
            values.constant(content),
            _skipped(content),
            _notes(content),
        ),
        tag("footer", f"Measured by ogive {ogive.__version__}"),
    )
    html = tostring(tag("html", head, body, lang="en"), "unicode", method="html")
    return f"<!doctype html>\n{html}\n"


def _tiles(content: Content) -> Iterator[Element]:
    """Yield a tile for each total. A count of problems is highlighted and linked unless it is 0."""
    channels = content.channels
    yield _tile(sum(map(bool, content.survey.forms)), "samples", "shapes", False)
    yield _tile(channels.count.sum(), "values", "table", False)
    yield _tile(channels.nans.sum(), "NaN", "missing")
    yield _tile(channels.masked.sum(), content.masked_noun, "missing", not content.masked)
    if channels.infinities is not None:
        yield _tile(channels.infinities.sum(), "infinite", "missing")
    yield _tile(channels.constant.sum(), f"constant {content.noun}s", "constant")
    yield _tile(len(content.skipped), "skipped files", "skipped")


def _tile(count: int, label: str, target: str, alarming: bool = True) -> Element:
    thousands = (len(str(count)) - 1) // 3
    text = f"{count:,}" if thousands < 2 else f"{count / 1000**thousands:.4g}{_SUFFIXES[thousands]}"
    parts = tag("b", text), tag("span", label.removesuffix("s") if count == 1 else label)
    if not count and (alarming or target == "missing"):
        return tag("div.tile", *parts)
    return tag("a.tile.alarm" if alarming else "a.tile", *parts, href=f"#{target}", title=count)


def _skipped(content: Content) -> Element | None:
    if not content.skipped:
        return None
    rows = islice(content.skipped.items(), _MOST_SKIPPED)
    listed = values.listing(["file", "reason"], rows, len(content.skipped))
    return section("skipped", "Skipped files", listed)


def _notes(content: Content) -> Element | None:
    notes = [*content.notes[:_MOST_NOTES]]
    if rest := len(content.notes[_MOST_NOTES:]):
        notes.append(f"and {rest:,} more")
    return section("notes", "Notes", tag("ul", *(tag("li", x) for x in notes))) if notes else None
