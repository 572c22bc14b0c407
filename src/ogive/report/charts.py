"""Histograms and the scatter of samples, as inline SVG that stretches to any width."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from xml.etree.ElementTree import Element

import numpy as np

from ogive.core.dtypes import Array
from ogive.report.markup import percent, tag
from ogive.stats.display import cells
from ogive.stats.result import Stats

MOST_DOTS = 1500
_TOP, _HEIGHT = 18, 100
"""In pixels: the room for the quantiles' labels, and the tallest bar."""
_LEAST_BAR = 1
_FEWEST_BINS, _MOST_BINS = 16, 128
_LETTER = 0.028
"""About the share of a narrow histogram's width that one letter takes."""
_MARGIN = 0.05


def histogram(stats: Stats, headers: Sequence[str], texts: Sequence[str]) -> Element | None:
    """Draw the histogram of one slice, or return None if it has no finite values.

    `headers` labels its quantiles, and `texts` its minimum and maximum.
    """
    assert stats.histogram is not None
    if not len(used := np.flatnonzero(stats.histogram.counts)):
        return None
    counts = stats.histogram.counts[used[0] : used[-1] + 1]
    if stats.weight is not None:  # The log scale and the width of bars assume counts.
        counts = counts / stats.weight * stats.count
    edges = stats.histogram.edges[[used[0], used[-1] + 1]]
    # An integer is drawn as a bar from itself to the next, so it is marked in the middle.
    half = 0.5 * (not stats.unit and "float" not in stats.dtype)
    places = _places(stats.quantiles.astype(float) + half, *edges)
    # Neighbouring bins are merged if there are too many for the number of values.
    most = min(max(4 * int(counts.sum()) ** (1 / 3), _FEWEST_BINS), _MOST_BINS)
    joined = math.ceil(len(counts) / most)
    sums = np.add.reduceat(counts, np.arange(0, len(counts), joined))
    places *= len(counts) / (joined * len(sums))
    bars = tag(
        "svg",
        tag("path.log", d=_outline(np.log1p(sums))),
        tag("path.bars", d=_outline(sums)),
        y=_TOP,
        height=_HEIGHT,
        viewBox=f"0 0 {len(sums)} {_HEIGHT}",
        preserveAspectRatio="none",
    )
    low, high = (
        text if math.isfinite(value) else cells.number(edge)
        for value, text, edge in zip((stats.min, stats.max), texts, edges, strict=True)
    )
    below = _TOP + _HEIGHT + 15
    return tag(
        "svg.histogram",
        bars,
        *_marks(places, headers),
        tag("line.axis", x1=0, x2="100%", y1=_TOP + _HEIGHT, y2=_TOP + _HEIGHT),
        tag("text", low, x=0, y=below),
        tag("text", high, x="100%", y=below, text_anchor="end"),
        height=below + 4,
        role="img",
        aria_label=f"histogram from {low} to {high}",
    )


def _places(values: Array, low: float, high: float) -> Array:
    """Map `low` to 0 and `high` to 1, even if their difference overflows."""
    with np.errstate(all="ignore"):
        unit = 0.5 if math.isinf(high - low) else 1
        if high == low:
            return np.full(values.shape, 0.5)
        places: Array = (values * unit - low * unit) / (high * unit - low * unit)
        return places


def _outline(sizes: Array) -> str:
    """Return the SVG path of some bars. A bin that is not empty is always visible."""
    heights = np.maximum(np.rint(_HEIGHT * (sizes / sizes.max())), _LEAST_BAR * (sizes > 0))
    steps = (f"V{_HEIGHT - height:.0f}h{len([*run])}" for height, run in groupby(heights))
    return f"M0 {_HEIGHT}{''.join(steps)}V{_HEIGHT}z"


def _marks(places: Array, headers: Sequence[str]) -> Iterator[Element]:
    """Yield a line for each finite quantile, and its label if the one before leaves room."""
    free = 0.0
    for number in np.argsort(places, kind="stable"):
        if not math.isfinite(place := places[number]):
            continue
        x, header = percent(place), headers[number]
        yield tag("line.quantile", tag("title", header), x1=x, x2=x, y1=_TOP - 3, y2=_TOP + _HEIGHT)
        width = _LETTER * (len(header) + 1)
        if (start := min(max(place - width / 2, 0), 1 - width)) >= free:
            free = start + width
            yield tag("text", header, x=percent(start + width / 2), y=11, text_anchor="middle")


def scatter(points: Array, names: Sequence[str], ranks: Sequence[int]) -> Element:
    """Draw a scatter plot of `points`, whose two rows are the samples' means and deviations.

    The last `len(ranks)` samples are outliers, and are labelled with their rank.
    """
    ends = [(row.min(), row.max()) for row in points]
    xs, ys = (
        _MARGIN + (1 - 2 * _MARGIN) * _places(row, *end)
        for row, end in zip(points, ends, strict=True)
    )
    plain, marks = len(names) - len(ranks), []
    for number, name in enumerate(names):
        x, y, title = percent(xs[number]), percent(1 - ys[number]), tag("title", name)
        if number < plain:
            marks.append(tag("circle", title, cx=x, cy=y, r=4 if plain < 100 else 2.5))
        else:
            rank = tag("text", str(ranks[number - plain]), x=x, y=y)
            marks.append(tag("g", title, tag("circle", cx=x, cy=y, r=9), rank))
    across, up = (
        [tag("span", text) for text in (cells.number(low), name, cells.number(high))]
        for (low, high), name in zip(ends, ("mean", "std"), strict=True)
    )
    plot = tag("svg", *marks, role="img", aria_label="the mean and deviation of the samples")
    return tag("div.scatter", tag("div.up", *up), plot, tag("div.across", *across))
