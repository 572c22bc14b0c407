"""Measuring a dataset as `ogive stats` was asked to: pooled, or each sample by itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import ogive as og
from ogive.core.errors import BadFileError, DataError
from ogive.core.pool import default_threads, share
from ogive.core.progress import Progress
from ogive.sources.catalog import Catalog
from ogive.sources.dataset import Dataset, catalog_of
from ogive.sources.faults import note_skipped
from ogive.sources.sample import Sample
from ogive.stats.request import Options, Request, checked_request
from ogive.stats.result import Stats

MOST_HISTOGRAMS = 4096
_MOST_AT_ONCE = 16
_LEAST_MEMORY_EACH = 64 << 20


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
    client: Any = None
    summarize: "Callable[[Catalog, StatsOptions, bool, bool | None], Stats] | None" = None
    """A replacement for `summarize` below, with which the report surveys the samples."""

    def checked(self) -> Request:
        """Refuse bad values without touching a file or loading the compiler."""
        options: Options = {
            "method": self.method, "nan_policy": "omit", "absolute": self.absolute,
            "memory": self.memory, "threads": self.threads,
            "moments": self.moments, "ddof": self.ddof,
        }  # fmt: skip
        return checked_request(self.quantiles, options)

    def axis(self, catalog: Catalog) -> int | str | None:
        # A volume's fourth axis is as often time as it is channels.
        channels = "C" in (catalog.layout or "") and catalog.kind != "volume"
        return self.per if self.per != "auto" else "C" if channels else None

    def by_channel(self, catalog: Catalog) -> bool:
        last = {"image": 2, "video": 3, "table": 1}.get(catalog.kind)
        return last is not None and self.axis(catalog) in ("C", last, -1)


class Measured(NamedTuple):
    samples: tuple[Sample, ...]
    """The samples that were counted."""
    stats: Stats


class StatsRun(NamedTuple):
    catalog: Catalog
    job: StatsOptions
    each: bool
    results: list[Measured]
    skipped: tuple[str, ...]


def pooled(dataset: Dataset, job: StatsOptions) -> StatsRun:
    catalog = catalog_of(dataset)
    histogram = _slices(catalog, catalog.samples[0], job) <= MOST_HISTOGRAMS
    stats = summarize(catalog, job, histogram, None)
    skipped = set(stats.skipped)
    samples = tuple(sample for sample in catalog.samples if sample.path not in skipped)
    return StatsRun(catalog, job, False, [Measured(samples, stats)], stats.skipped)


def measure_each(dataset: Dataset, job: StatsOptions) -> StatsRun:
    catalog, memory = catalog_of(dataset), job.checked().memory
    samples, threads = catalog.samples, job.threads or default_threads()
    histogram = sum(_slices(catalog, sample, job) for sample in samples) <= MOST_HISTOGRAMS
    # A sample's memory chooses its plan, so it must not depend on the number of threads.
    portion = min(memory, max(memory // _MOST_AT_ONCE, _LEAST_MEMORY_EACH))
    at_once = min(threads, len(samples), memory // portion)
    own = replace(job, memory=portion, threads=threads // at_once)
    if job.client is not None:  # These threads only wait, and each task has the memory to itself.
        at_once, own = min(_MOST_AT_ONCE, len(samples)), job
    alone = len(samples) == 1
    found: dict[int, Stats] = {}
    failed: dict[str, BadFileError] = {}

    def skip(error: BadFileError) -> None:
        if not catalog.skip:
            raise error
        if failed.setdefault(error.path, brief := BadFileError(error.path, error.reason)) is brief:
            note_skipped(error)

    def work(supply: Iterator[tuple[int, Sample]]) -> None:
        for index, sample in supply:
            one = replace(catalog, samples=(sample,), skip=False, skipped=())
            try:
                found[index] = summarize(one, own, histogram, None if alone else False)
            except BadFileError as error:
                skip(error)
            progress.advance(sample.nbytes)

    for error in catalog.skipped:
        skip(error)
    with Progress(sum(x.nbytes for x in samples), False if alone else None) as progress:
        share(samples, work, at_once)
    results = [Measured((x,), found[i]) for i, x in enumerate(samples) if x.path not in failed]
    if not results:
        raise DataError("every file was skipped as broken")
    return StatsRun(catalog, job, True, results, tuple(sorted(failed)))


def summarize(catalog: Catalog, job: StatsOptions, histogram: bool, progress: bool | None) -> Stats:
    if job.summarize is not None:
        return job.summarize(catalog, job, histogram, progress)
    return og.summarize(
        Dataset(catalog),
        per=job.axis(catalog),
        quantiles=job.quantiles,
        method=job.method,
        ddof=job.ddof,
        moments=job.moments,
        abs=job.absolute,
        histogram=histogram,
        memory=job.memory,
        threads=job.threads,
        progress=progress,
        client=job.client,
    )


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
