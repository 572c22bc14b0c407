"""`--html`: measuring with a survey of the samples, and gathering what the page shows."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from ogive.cli import report
from ogive.cli.flags import text_of, with_flags
from ogive.cli.measuring import StatsOptions, StatsRun
from ogive.inputs.files import Files
from ogive.inputs.source import Source
from ogive.report import page, surveying
from ogive.report.channels import Channels
from ogive.report.content import Content
from ogive.report.survey import Form, Survey
from ogive.sources.catalog import Catalog
from ogive.sources.faults import some
from ogive.sources.urls import shown
from ogive.stats.request import Request
from ogive.stats.result import Stats

_LEVELS = [0.01, 0.5, 0.99]
"""The quantiles on the page where none were asked for."""


class Recorder(logging.Handler):
    """Keeps what a measurement shows beyond its `Stats`: notes, reasons to skip, and the survey."""

    def __init__(self, paths: Sequence[str], each: bool) -> None:
        super().__init__(logging.WARNING)
        self._title, self._each = some([shown(path) for path in paths]), each
        self._notes: dict[str, None] = {}
        self._reasons: dict[str, str] = {}
        self._forms: dict[tuple[str, str], Form] = {}
        self._survey: Survey | None = None

    def __enter__(self) -> None:
        logging.getLogger("ogive").addHandler(self)

    def __exit__(self, *_: object) -> None:
        logging.getLogger("ogive").removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if error := getattr(record, "skipped", None):
            self._reasons[error.path] = with_flags(error.reason)
        elif record.name == "ogive":
            self._notes[text_of(record)] = None

    def run(
        self, measure: Callable[[StatsOptions], StatsRun], job: StatsOptions, catalog: Catalog
    ) -> tuple[StatsRun, str]:
        """Return the outcome that `measure(job)` would have, and its page."""
        own = replace(job, quantiles=job.quantiles or _LEVELS)
        if self._each and catalog.tables:  # Columns have nothing in common to be compared by.
            found = measure(own)
            self._survey = Survey(catalog.samples, 0)
            self._survey.leave_out(found.skipped)
        else:
            found = measure(replace(own, measure=self._measure))
        html = page.render(self._content(found))
        if not job.quantiles:
            plain = [x._replace(stats=_without_quantiles(x.stats)) for x in found.results]
            found = found._replace(results=plain)
        return found, html

    def _measure(self, source: Source, request: Request) -> Stats:
        assert isinstance(source, Files)
        if self._each:
            [sample] = source.samples
            stats, self._forms[sample.path, sample.name] = surveying.alone(source, request)
        else:
            stats, self._survey = surveying.together(source, request)
        return stats

    def _content(self, outcome: StatsRun) -> Content:
        catalog, job, each, results, skipped = outcome
        entries, survey = report.entries(outcome), self._survey
        if survey is None:
            samples = [x.samples[0] for x in results]
            forms = [self._forms[x.path, x.name] for x in samples]
            survey = Survey.of(samples, [x.stats for x in results], forms)
        names = [
            entries[0].labels[i] if entries[0].labels else f"channel {i}"
            for i in range(0 if survey.pooled or job.axis(catalog) is None else survey.channels)
        ]
        return Content(
            title=self._title,
            subject=report.subject(outcome),
            kind=catalog.kind,
            layout=catalog.layout,
            channels=Channels(entries),
            survey=survey,
            each=each,
            compared=names,
            bands=job.by_channel(catalog) and bool(names) and entries[0].labels != "RGB",
            code=report.normalize_line(outcome),
            skipped={path: self._reasons.get(path, "") for path in skipped},
            notes=[*self._notes, *filter(None, [report.normalize_warning(outcome)])],
            masked=not (job.where is job.weights is None),
        )


def _without_quantiles(stats: Stats) -> Stats:
    return stats._replace(q=stats.q[:0], quantiles=stats.quantiles[:0])
