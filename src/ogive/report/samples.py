"""The sections on the samples: their shapes, and the outliers."""

import math
from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np

from ogive.report import charts, outliers, thumbnails
from ogive.report.content import Content
from ogive.report.markup import Child, percent, remark, section, share, table, tag
from ogive.report.outliers import Outlier
from ogive.report.survey import Form
from ogive.sources.faults import counted
from ogive.stats.display import cells

_MOST_OUTLIERS = 8
_MOST_FORMS = 10
_FAR = 3.5
"""The usual bound on the robust z-score of an ordinary value."""
_TIMES = " \N{MULTIPLICATION SIGN} "
_MEASURE = (
    "The distance is how far a sample's mean or std lies from the median sample's, in the channel "
    "where it lies furthest, in robust deviations (1.48 times the median absolute deviation)."
)


def furthest_samples(content: Content) -> Element:
    survey, title = content.survey, "Samples that stray furthest"
    if content.each and content.kind == "table":
        return section("outliers", title, remark("To compare the files, leave out --each."))
    layers = content.kind == "checkpoint"
    if not (found := outliers.furthest(survey, _MOST_OUTLIERS, layers)):
        channels = range(survey.channels)
        few = all(len(outliers.comparable(survey, i)) < outliers.LEAST_SAMPLES for i in channels)
        why = "Comparing takes three samples with finite values." if few else "They are all alike."
        return section("outliers", title, remark(f"None. {why}"))
    scope = " A tensor is compared with its namesakes in other layers, if it has any." * layers
    first = content.channels.entries[0]
    if first.stats.groups is not None:
        scope += " A sample's groups are pooled."
    if first.stats.weight is not None and not content.each:
        scope += " Its values are not weighted."
    if not content.each and survey.channels < (total := math.prod(first.stats._kept_shape)):
        scope += (
            f" Samples are compared, here and below, in only the first {survey.channels:,} of "
            f"{total:,} channels."
        )
    ranked = tag("ol.outliers", *(_outlier(content, x, rank) for rank, x in enumerate(found, 1)))
    both = tag("div.columns", ranked, _scatter(content, found))
    return section("outliers", title, remark(_MEASURE + scope), both)


def _outlier(content: Content, outlier: Outlier, rank: int) -> Element:
    sample, picture = content.survey.samples[outlier.row], None
    if content.kind == "image":
        uri = thumbnails.data_uri(sample, outlier.channel if content.bands else None)
        picture = tag("div.picture", None if uri is None else tag("img", src=uri, alt=""))
    value, usual = _distinct_texts(outlier.value, outlier.usual)
    where = f" of {content.compared[outlier.channel]}" if content.compared else ""
    why = f"{outlier.feature}{where} is {value}; usually {usual}"
    distance = f"{outlier.distance:,.1f}" if outlier.distance < 1e5 else f"{outlier.distance:.0e}"
    return tag(
        "li.far" if outlier.distance > _FAR else "li",
        *(tag("span.rank", str(rank)), picture),
        tag("div.why", tag("b", sample.name), tag("span", why)),
        tag("span.distance", distance),
    )


def _distinct_texts(value: float, usual: float) -> list[str]:
    """Return two numbers, with enough digits to tell them apart."""
    for digits in range(cells.DIGITS, 18):
        if len(set(texts := [cells.number(x, digits) for x in (value, usual)])) > 1:
            break
    return texts


def _scatter(content: Content, found: Sequence[Outlier]) -> Element:
    survey, channel = content.survey, found[0].channel
    rows = outliers.comparable(survey, channel)
    far = [found[0], *(x for x in found[1:] if x.distance > _FAR)]
    ranks = {x.row: rank for rank, x in enumerate(far, 1) if x.row in rows}
    others = rows[~np.isin(rows, list(ranks))]
    step = max(1, -(-len(others) // charts.MOST_DOTS))
    drawn = [*others[::step].tolist(), *reversed(ranks)]
    names = [survey.samples[row].name for row in drawn]
    plot = charts.scatter(survey.moments[1:, drawn, channel], names, [*reversed(ranks.values())])
    what = "Every sample" if step == 1 else f"One sample in {step:,}, and those that stray"
    where = f", by {content.compared[channel]}" if content.compared else ""
    return tag("figure.card", tag("figcaption", tag("span", what + where)), plot)


def shapes(content: Content) -> Element:
    forms = content.survey.commonest()
    total = sum(count for _, count in forms)

    def row(shape: str, dtype: str, count: int) -> list[Child]:
        bar = tag("span.bar", tag("span", style=f"width:{percent(count / total)}"))
        return [shape, dtype, f"{count:,}", tag("span", share(count, total), bar)]

    rows = [row(_shape(form.shape), form.dtype, count) for form, count in forms[:_MOST_FORMS]]
    if rest := forms[_MOST_FORMS:]:
        rows.append(row(counted(len(rest), "other"), "", sum(count for _, count in rest)))
    header = f"shape ({_TIMES.join(content.layout)})" if content.layout else "shape"
    listed = table([header, "dtype", "samples", "share"], rows)
    return section("shapes", "Shapes and dtypes", remark(_ranges(forms)), listed)


def _shape(sizes: Sequence[object]) -> str:
    return _TIMES.join(map(str, sizes)) or "scalar"


def _ranges(forms: Sequence[tuple[Form, int]]) -> str:
    """Summarize all shapes and dtypes, if the table shows only the commonest."""
    if len(forms) <= _MOST_FORMS:
        return ""
    dtypes: Counter[str] = Counter()
    for form, count in forms:
        dtypes[form.dtype] += count
    text = f"Dtypes: {', '.join(f'{name} ({count:,})' for name, count in dtypes.most_common())}."
    if len({len(form.shape) for form, _ in forms}) > 1:
        return text
    axes = list(zip(*(form.shape for form, _ in forms), strict=True))
    return f"Sizes run from {_shape([*map(min, axes)])} to {_shape([*map(max, axes)])}. {text}"
