"""Measuring each sample, column or array by itself: `summarize(each=True)` and `--each`."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ogive.core.batch import Batch
from ogive.core.errors import ArgumentError, ArgumentTypeError, BadFileError, DataError
from ogive.core.pool import default_threads, share
from ogive.core.progress import Progress
from ogive.inputs import files, stored_order
from ogive.inputs.attached import forms
from ogive.inputs.companions import lists_arrays
from ogive.inputs.libraries import library_of
from ogive.inputs.masks import lists_masks
from ogive.inputs.spec import InputSpec
from ogive.sources.catalog import Catalog
from ogive.sources.dataset import Dataset, catalog_of
from ogive.sources.faults import note_skipped
from ogive.sources.prefetch import with_downloads
from ogive.sources.sample import Sample
from ogive.stats.request import Options, Request
from ogive.stats.result import Stats
from ogive.stats.selection import slice_of

_MOST_AT_ONCE = 16
_LEAST_MEMORY_EACH = 64 << 20


class Measured(NamedTuple):
    samples: tuple[Sample, ...]
    """The samples that were counted."""
    stats: Stats


Results = tuple[list[Measured], tuple[str, ...]]
"""A result for each sample or column, and the paths of the files that were skipped."""


def summarize_each(
    data: Any,
    spec: InputSpec,
    request: Request,
    summarize: Callable[[Any, InputSpec, Options], Stats],
) -> dict[Any, Stats]:
    """Return a `Stats` for each name. `summarize` takes the options that replace the call's."""
    if library_of(data) in ("pandas", "polars", "arrow") and hasattr(data, "columns"):
        return _of_frame(data, spec, request, summarize)
    if library_of(data) == "dataset":  # It gives a result for each variable in any case.
        by_variable: Any = summarize(data, spec, {})
        return dict(by_variable)
    if not files.accepts(data):
        entries = _entries(data)
        if isinstance(data, Batch):
            spec = spec.replace(layout=spec.layout or data.layout or None)
        pairs = zip(entries.items(), forms.specs_of_entries(spec, list(entries)), strict=True)
        return {key: summarize(entry, own, {}) for (key, entry), own in pairs}
    catalog = catalog_of(data if isinstance(data, Dataset) else files.listed(data, spec))
    if catalog.tables:
        results, _ = _of_tables(catalog, spec, request, summarize)
    else:
        specs = forms.specs_of_samples(catalog, spec)

        def measure(one: Catalog, changes: Options) -> Stats:
            return summarize(Dataset(one), specs[one.samples[0]], changes)

        results, _ = each_sample(catalog, specs, request, spec.client is not None, measure)
    return {samples[0].name: stats for samples, stats in results}


def _entries(data: Any) -> Mapping[Any, Any]:
    if isinstance(data, list | tuple | Batch):
        return dict(enumerate(data))
    if not isinstance(data, Mapping):
        raise ArgumentTypeError(
            f"each=True needs files, or a list or dict of arrays, not a {type(data).__name__}; "
            "per names the axes of one array that get results of their own"
        )
    return data


def _check_columns(request: Request) -> None:
    if request.cov:
        raise ArgumentError("cov compares columns, which each=True separates; leave one out")


def _of_frame(
    frame: Any,
    spec: InputSpec,
    request: Request,
    summarize: Callable[[Any, InputSpec, Options], Stats],
) -> dict[Any, Stats]:
    """Measure the columns of each dtype together."""
    from ogive.inputs.labelled.by_dtype import by_dtype

    _check_columns(request)
    found: dict[Any, Stats] = {}
    parts, order = by_dtype(frame, spec)
    for part in parts:
        stats = summarize(part, spec.replace(per="C" if spec.per is None else spec.per), {})
        if stats.labels is None or stats.count.ndim != 1 + (stats.groups is not None):
            raise ArgumentError("each=True measures a frame's columns; leave per and keepdims out")
        for i, label in enumerate(stats.labels):
            if label in found:
                raise ArgumentError(
                    "each=True gives a result for each name, but several columns are called "
                    f"{label!r}; rename some, or give per='C' instead"
                )
            found[label] = slice_of(stats, (i,))
    return {label: found[label] for label in order or found}


def _of_tables(
    catalog: Catalog,
    spec: InputSpec,
    request: Request,
    summarize: Callable[[Any, InputSpec, Options], Stats],
) -> Results:
    _check_columns(request)
    listing = {"weights": lists_arrays(spec.weights), "by": lists_arrays(spec.by)}
    listing["where"] = isinstance(spec.where, dict) or lists_masks(spec.where)
    for keyword in filter(listing.get, listing):
        raise ArgumentError(
            f"each=True measures a table's columns, so {keyword} must be the name of a column, "
            "or one array of shape (rows, 1)"
        )
    catalog = without_named_columns(catalog, spec)
    plain = not any(column.shape for table in catalog.tables for column in table.columns)
    by_channel = spec.per in ("C", 1, -1) or (plain and spec.per is spec.axis is None)
    together = by_channel and not request.keepdims

    def measure(some: Catalog, pooled: bool) -> Stats:
        per = None if pooled else "C" if together else spec.per
        return summarize(Dataset(some), spec.replace(per=per), {})

    return each_column(catalog, together, measure)


def without_named_columns(catalog: Catalog, spec: InputSpec) -> Catalog:
    """Leave the columns that hold a mask, weights or labels out of those that get a result."""
    from ogive.sources.tables.choice import without

    names = forms.column_names(spec)
    return replace(catalog, samples=tuple(without(catalog.tables, names))) if names else catalog


def each_sample(
    catalog: Catalog,
    specs: Mapping[Sample, InputSpec],
    request: Request,
    on_cluster: bool,
    measure: Callable[[Catalog, Options], Stats],
) -> Results:
    """Measure several samples at a time. `measure` takes one, and its share of the resources."""
    samples, memory = catalog.samples, request.memory
    threads, alone = request.threads or default_threads(), len(samples) == 1
    changes: Options = {"progress": request.progress if alone else False}
    at_once = min(_MOST_AT_ONCE, len(samples))  # On a cluster, these threads only wait.
    if not on_cluster:
        # A sample's memory chooses its plan, so it must not depend on the number of threads.
        portion = min(memory, max(memory // _MOST_AT_ONCE, _LEAST_MEMORY_EACH))
        at_once = min(threads, len(samples), memory // portion)
        changes |= {"memory": portion, "threads": threads // at_once}
    order = stored_order.for_each(catalog, specs, memory)
    found: dict[int, Stats] = {}
    failed: dict[str, BadFileError] = {}

    def skip(error: BadFileError) -> None:
        if not catalog.skip:
            raise error
        if failed.setdefault(error.path, brief := BadFileError(error.path, error.reason)) is brief:
            note_skipped(error)

    def work(supply: Iterator[tuple[int, tuple[Sample, object]]]) -> None:
        for place, (sample, _downloads) in supply:
            try:
                one = replace(catalog, samples=(sample,), skip=False, skipped=())
                found[order[place] if order else place] = measure(one, changes)
            except BadFileError as error:
                skip(error)
            progress.advance(sample.nbytes)

    for error in catalog.skipped:
        skip(error)
    with Progress(sum(x.nbytes for x in samples), False if alone else request.progress) as progress:
        as_read = [samples[i] for i in order] if order else samples
        share(with_downloads(as_read, 0 if on_cluster else memory // 8), work, at_once)
    results = [Measured((x,), found[i]) for i, x in enumerate(samples) if x.path not in failed]
    if not results:
        raise DataError("every file was skipped as broken")
    return results, tuple(sorted(failed))


def each_column(
    catalog: Catalog, together: bool, measure: Callable[[Catalog, bool], Stats]
) -> Results:
    """Measure each column in its own dtype, over the files that have it.

    If `together`, columns of one dtype are read in one pass, and `measure` must keep the channel
    axis, unless its second argument tells it to pool a lone column.
    """
    from ogive.sources.tables.choice import by_column

    order = dict.fromkeys(column.name for table in catalog.tables for column in table.columns)
    skipped, unreported = {error.path for error in catalog.skipped}, catalog.skipped
    found: dict[str, Measured] = {}
    # A file that fails in one column is left out of all columns, so start again without it.
    while tables := [table for table in catalog.tables if table.path not in skipped]:
        found.clear()
        for group in by_column(tables, together):
            first, *others = columns = group[0].columns
            some = replace(catalog, samples=_named(group, first.name), skipped=unreported)
            stats, unreported = measure(some, together and not (others or first.shape)), ()
            if broken := set(stats.skipped) - skipped:
                skipped |= broken
                break
            for at, column in enumerate(columns):
                own = slice_of(stats, (at,)) if others else stats
                found[column.name] = Measured(_named(group, column.name), own)
        else:
            return [found[name] for name in order if name in found], tuple(sorted(skipped))
    raise DataError("every file was skipped as broken")


def _named(tables: list[Any], name: str) -> tuple[Sample, ...]:
    """Return copies of the tables that are named after a column."""
    copies = tuple(map(copy.copy, tables))
    for table in copies:
        table.name = name
    return copies
