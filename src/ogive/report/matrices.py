"""The section on how the channels vary together, for `--cov`."""

import math
from xml.etree.ElementTree import Element

from ogive.core.dtypes import Array
from ogive.report.content import Content
from ogive.report.markup import remark, section, table, tag
from ogive.stats.display.matrices import Matrix, matrices

_KEY = (
    "Blue marks channels that rise together, and red those of which one falls as the other rises."
)


def between_channels(content: Content) -> Element | None:
    if not (found := matrices(content.channels.entries[0])):
        return None
    figures = tag("div.columns", *map(_figure, found))
    return section("matrices", "Covariances and correlations", remark(_KEY), figures)


def _figure(matrix: Matrix) -> Element:
    shown = matrix.table
    drawn = table(["", *shown.headers], ([row.label, *row.cells] for row in shown.rows))
    _tint(drawn, matrix.correlations)
    caption = tag("figcaption", tag("b", shown.title))
    return tag("figure.matrix", caption, drawn, remark("; ".join(shown.footer)))


def _tint(drawn: Element, correlations: Array) -> None:
    for cell, value in zip(drawn.iter("td"), correlations.ravel().tolist(), strict=True):
        if math.isfinite(value):
            cell.set("class", "blue" if value > 0 else "red")
            cell.set("style", f"--strength:{40 * abs(value):.0f}%")
