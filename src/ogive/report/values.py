"""The sections on the values: histograms, the table, and what is missing or constant."""

from collections.abc import Iterable, Iterator, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from ogive.core.dtypes import Array
from ogive.report import charts
from ogive.report.content import Content
from ogive.report.markup import remark, section, share, table, tag
from ogive.sources.faults import counted
from ogive.stats.display import cells
from ogive.stats.display.table import Entry, Row, Table

MOST_CHANNELS = 512
_UNFOLDED = 16
_MOST_LISTED = 100
_TINTS = {"R": "red", "G": "green", "B": "blue"}


def histograms(content: Content, shown: Sequence[Entry], found: Table) -> Element | None:
    if not shown:
        return None
    if not any(entry.stats.histogram for entry in shown):
        why = "There are none past 4,096 channels in all, or along an image's height or width."
        if content.channels.entries[0].stats.groups is not None:
            why = "There are none past 4,096 slices in all, or for the groups of --each."
        return section("histograms", "Histograms", remark(why))
    cards = [_card(entry, row, found.headers) for entry, row in zip(shown, found.rows, strict=True)]
    folded = None
    if rest := cards[_UNFOLDED:]:
        folded = tag("details", tag("summary", f"{len(rest):,} more"), tag("div.cards", *rest))
    key = "Lines mark the quantiles. The pale shape is the same counts on a log scale."
    return section(
        *("histograms", "Histograms", remark(f"{key} {_left_out(content)}".strip())),
        *(tag("div.cards", *cards[:_UNFOLDED]), folded),
    )


def _card(entry: Entry, row: Row, headers: Sequence[str]) -> Element:
    stats, texts = entry.stats, dict(zip(headers, row.cells, strict=True))
    levels = headers[len(headers) - len(stats.q) :]
    summary = f"mean {texts['mean']}, std {texts['std']}"
    if not stats.count:
        chart, summary, levels = tag("div.blank", "no values"), "", ()
    elif stats.min == stats.max:
        word = "always" if stats.count > 1 else "one value,"
        chart, summary, levels = tag("div.blank", f"{word} {texts['min']}"), "", ()
    elif stats.histogram is None:
        chart = tag("div.blank", "too many channels for histograms")
    else:
        drawn = charts.histogram(stats, levels, (texts["min"], texts["max"]))
        chart = tag("div.blank", "only infinities") if drawn is None else drawn
    return tag(
        f"figure.card.{_TINTS.get(entry.labels[0], '')}",
        tag("figcaption", tag("b", entry.name), tag("span", summary)),
        chart,
        tag("p.levels", *(tag("span", tag("small", level), texts[level]) for level in levels)),
    )


def statistics(content: Content, shown: Sequence[Entry], found: Table) -> Element:
    rows = ([entry.name, *row.cells] for entry, row in zip(shown, found.rows, strict=False))
    code = tag("pre", content.code) if content.code else None
    return section(
        "table", "Statistics", remark(_left_out(content)), table(["", *found.headers], rows), code
    )


def _left_out(content: Content) -> str:
    if (rest := len(content.channels) - MOST_CHANNELS) <= 0:
        return ""
    return (
        f"Only the first {MOST_CHANNELS} of {counted(len(content.channels), content.noun)} are "
        f"shown; --json has the other {rest:,} too."
    )


def missing(content: Content) -> Element | None:
    channels = content.channels
    lacking = channels.nans + channels.masked
    if not len(numbers := np.flatnonzero((lacking > 0) | channels.infinite)):
        return None
    totals = channels.count + lacking
    numbers = numbers[np.argsort(-lacking[numbers] / totals[numbers], kind="stable")]

    def rows() -> Iterator[list[str]]:
        for i in numbers[:_MOST_LISTED]:
            infinite = "some" if channels.infinite[i] else "0"
            if channels.infinities is not None:
                infinite = f"{channels.infinities[i]:,}"
            counts = _counts(channels.nans[i], channels.masked[i], totals[i])
            yield [channels[i].name, *counts, infinite]

    headers = [content.noun, "NaN", content.masked_noun, "missing", "infinite"]
    left_out = "masked values" if content.masked else "nodata (or nulls)"
    return section(
        *("missing", "Missing and infinite values"),
        remark(f"NaN and {left_out} are left out of every statistic. Infinities count."),
        tag(
            "div.columns",
            listing(headers, rows(), len(numbers)),
            *(() if content.each or len(content.survey.samples) == 1 else _by_sample(content)),
        ),
    )


def _by_sample(content: Content) -> Iterator[Element]:
    survey = content.survey
    lacking = survey.missing.sum(0)
    if len(numbers := np.flatnonzero(lacking)):
        totals = survey.moments[0].sum(1) + lacking
        numbers = numbers[np.argsort(-lacking[numbers] / totals[numbers], kind="stable")]
        rows = (
            [
                survey.samples[i].name,
                *_counts(survey.missing[0, i], survey.missing[1, i], totals[i]),
            ]
            for i in numbers[:_MOST_LISTED]
        )
        yield listing(["sample", "NaN", content.masked_noun, "missing"], rows, len(numbers))
    if len(numbers := survey.infinite()):
        yield named_samples("samples with infinities", content, numbers)


def _counts(nans: int, masked: int, total: int) -> list[str]:
    return [f"{nans:,}", f"{masked:,}", share(nans + masked, total)]


def constant(content: Content) -> Element | None:
    channels = content.channels
    numbers = np.flatnonzero(channels.constant)
    entries = (channels[i] for i in numbers[:_MOST_LISTED])
    rows = ([x.name, cells.number(x.stats.min, 7), f"{x.stats.count:,}"] for x in entries)
    lists = [listing([content.noun, "value", "count"], rows, len(numbers))] if len(numbers) else []
    several = not content.each and len(content.survey.samples) > 1
    if several and len(flat := content.survey.constant()):
        lists.append(named_samples("samples in which no channel varies", content, flat))
    if not lists:
        return None
    why = "A constant's deviation is 0, so normalising it divides by zero."
    return section("constant", "Constants", remark(why), tag("div.columns", *lists))


def named_samples(header: str, content: Content, numbers: Array) -> Element:
    rows = ([content.survey.samples[i].name] for i in numbers[:_MOST_LISTED])
    return listing([header], rows, len(numbers))


def listing(headers: Sequence[str], rows: Iterable[Sequence[str]], total: int) -> Element:
    """Return a table of the first of `total` rows, which says how many it leaves out."""
    rest = total - len(some := list(rows))
    return tag("div", table(headers, some), remark(f"And {rest:,} more." if rest else ""))
