"""Measuring a dataset as `ogive stats` was asked to: pooled, or each sample by itself."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import ogive as og
from ogive.core.progress import Progress
from ogive.inputs.attached import forms
from ogive.inputs.source import Source
from ogive.inputs.spec import InputSpec
from ogive.measure import dispatch
from ogive.measure.each import Measured, each_column, each_sample, without_named_columns
from ogive.sources.catalog import Catalog
from ogive.sources.dataset import Dataset, catalog_of
from ogive.sources.sample import Sample
from ogive.stats.request import Options, Request, checked_request
from ogive.stats.result import Stats

if TYPE_CHECKING:
    from ogive.measure.metering.meter import Meter

MOST_HISTOGRAMS = 4096


@dataclass(frozen=True, kw_only=True)
class StatsOptions:
    """The flags of `ogive stats` that say what to measure."""

    per: int | str | None
    """The axis to keep, or "auto" for the channels if the data has any."""
    quantiles: list[float]
    method: str
    ddof: int
    absolute: bool
    memory: int | str
    threads: int | None
    moments: int = 2
    cov: bool = False
    where: Any = None
    weights: Any = None
    by: Any = None
    """Like `where` and `weights`, a column or a path. It may also be a list of columns."""
    equal_samples: bool = False
    rtol: float = 0
    max_count: int | None = None
    """Either bounds what a meter keeps for quantiles, and makes one pass enough."""
    client: Any = None
    measure: Callable[[Source, Request], Stats] | None = None
    """With this, the report surveys the samples while it measures them."""

    def checked(self) -> Request:
        """Refuse bad values without touching a file or loading the compiler."""
        options: Options = {
            "method": self.method, "nan_policy": "omit", "absolute": self.absolute,
            "memory": self.memory, "threads": self.threads,
            "moments": self.moments, "ddof": self.ddof, "cov": self.cov,
        }  # fmt: skip
        return checked_request(self.quantiles, options)

    def meter(self, catalog: Catalog, histogram: bool, spill_dir: str | None = None) -> "Meter":
        """Return an empty meter for these flags. Only the disk's size limits what it keeps."""
        from ogive.measure.metering.reducer import UNLIMITED_DISK

        return og.Meter(
            self.axis(catalog),
            histogram=histogram,
            rtol=self.rtol,
            max_count=self.max_count,
            equal_samples=self.equal_samples,
            disk=UNLIMITED_DISK,
            spill_dir=spill_dir,
            **self.statistics(),
        )

    def statistics(self) -> dict[str, Any]:
        """Return the arguments that `summarize` and `Meter` share."""
        names = "quantiles", "method", "ddof", "moments", "cov", "memory", "threads"
        return {"abs": self.absolute} | {name: getattr(self, name) for name in names}

    def inputs(self, catalog: Catalog) -> dict[str, Any]:
        """Return the arguments of `summarize` that say how to read the data."""
        names = "where", "weights", "equal_samples", "by", "client"
        return {"per": self.axis(catalog)} | {name: getattr(self, name) for name in names}

    def named_columns(self) -> tuple[str, ...]:
        """Return the columns that hold the mask, weights or labels, if the data is a table."""
        return forms.column_names(InputSpec(where=self.where, weights=self.weights, by=self.by))

    def axis(self, catalog: Catalog) -> int | str | None:
        return axis_of(self.per, catalog.kind, catalog.layout)

    def by_channel(self, catalog: Catalog) -> bool:
        return keeps_channels(self.axis(catalog), catalog.kind)


def axis_of(per: int | str | None, kind: str, layout: str | None) -> int | str | None:
    # A volume's fourth axis is as often time as it is channels.
    channels = "C" in (layout or "") and kind != "volume"
    return per if per != "auto" else "C" if channels else None


def keeps_channels(axis: int | str | None, kind: str) -> bool:
    last = {"image": 2, "video": 3, "table": 1}.get(kind)
    return last is not None and axis in ("C", last, -1)


class StatsRun(NamedTuple):
    catalog: Catalog
    job: StatsOptions
    each: bool
    results: list[Measured]
    skipped: tuple[str, ...]


def pooled(dataset: Dataset, job: StatsOptions) -> StatsRun:
    catalog = catalog_of(dataset)
    slices = _slices(catalog, catalog.samples[0], job)
    if job.by is None or slices > MOST_HISTOGRAMS or job.rtol or job.max_count:
        stats = summarize(catalog, job, draws_histograms(catalog, job), None)
    else:
        stats = _summarize_groups(catalog, job, MOST_HISTOGRAMS // max(slices, 1))
    skipped = set(stats.skipped)
    samples = tuple(sample for sample in catalog.samples if sample.path not in skipped)
    return StatsRun(catalog, job, False, [Measured(samples, stats)], stats.skipped)


def measure_each(dataset: Dataset, job: StatsOptions) -> StatsRun:
    catalog = catalog_of(dataset)
    spec = InputSpec(**job.inputs(catalog))
    specs = {} if catalog.tables else forms.specs_of_samples(catalog, spec)
    slices = sum(_slices(catalog, sample, job) for sample in catalog.samples)
    histogram = slices <= MOST_HISTOGRAMS and not job.by

    def of_sample(one: Catalog, changes: Options) -> Stats:
        memory, threads = changes.get("memory", job.memory), changes.get("threads", job.threads)
        partners = {x: getattr(specs[one.samples[0]], x) for x in ("where", "weights", "by")}
        own = replace(job, memory=memory, threads=threads, **partners)
        return summarize(one, own, histogram, changes["progress"])

    def of_columns(some: Catalog, pooled: bool) -> Stats:
        own = replace(job, per=None) if pooled else job
        few = some.tables[0].shape[1] <= MOST_HISTOGRAMS and own.axis(catalog) not in (0, -2)
        return summarize(some, own, few and not job.by, None)

    if catalog.tables:
        catalog = without_named_columns(catalog, spec)
        results, skipped = each_column(catalog, job.by_channel(catalog), of_columns)
    else:
        results, skipped = each_sample(
            catalog, specs, job.checked(), job.client is not None, of_sample
        )
    return StatsRun(catalog, job, True, results, skipped)


def summarize(catalog: Catalog, job: StatsOptions, histogram: bool, progress: bool | None) -> Stats:
    if job.measure is not None:
        request = job.checked().replace(histogram=histogram, progress=progress)
        return job.measure(_source(catalog, job, request), request)
    if job.rtol or job.max_count:
        from ogive.measure.metering.files import add_files

        meter, spec = job.meter(catalog, histogram), InputSpec(**job.inputs(catalog))
        with Progress(sum(sample.nbytes for sample in catalog.samples), progress) as bar:
            add_files(meter._reducer, Dataset(catalog), spec, bar.advance)
        return meter.compute()
    arguments = job.statistics() | job.inputs(catalog)
    return og.summarize(Dataset(catalog), histogram=histogram, progress=progress, **arguments)


def draws_histograms(catalog: Catalog, job: StatsOptions) -> bool:
    """Tell whether there are few enough slices for each to have one. This reads any labels."""
    slices = _slices(catalog, catalog.samples[0], job)
    if job.by is not None and slices <= MOST_HISTOGRAMS:
        slices *= len(_with_groups(catalog, job).groups)
    return slices <= MOST_HISTOGRAMS


def _with_groups(catalog: Catalog, job: StatsOptions) -> Source:
    request = job.checked()
    source = _source(catalog, job, request)
    # With no statistic, only the labels are read. The source keeps their groups for the next call.
    dispatch.measure(source, request.replace(moments=0, q=request.q[:0], cov=False))
    return source


def _summarize_groups(catalog: Catalog, job: StatsOptions, most_drawn: int) -> Stats:
    """Measure with histograms if there prove to be no more than `most_drawn` groups."""
    source = _with_groups(catalog, job)
    request = job.checked().replace(histogram=len(source.groups) <= most_drawn)
    return (
        job.measure(source, request) if job.measure else dispatch.measure(source, request).stats()
    )


def _source(catalog: Catalog, job: StatsOptions, request: Request) -> Source:
    return dispatch.source_of(Dataset(catalog), InputSpec(**job.inputs(catalog)), request)


def _slices(catalog: Catalog, sample: Sample, job: StatsOptions) -> int:
    """Return about how many slices `sample` has, without decoding it."""
    axis, shape = job.axis(catalog), sample.shape
    if axis is None:
        return 1
    if shape is None:
        return 3 if job.by_channel(catalog) else MOST_HISTOGRAMS + 1
    if axis == "C" and catalog.layout:
        return shape[-1]
    return shape[axis] if isinstance(axis, int) and -len(shape) <= axis < len(shape) else 1
