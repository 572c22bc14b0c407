"""`--each` for tables: each column is measured in its own dtype, over the files that have it."""

import copy
from collections.abc import Iterator
from dataclasses import replace

from ogive.cli.measuring import MOST_HISTOGRAMS, Measured, StatsOptions, StatsRun, summarize
from ogive.core.errors import DataError
from ogive.sources.catalog import Catalog
from ogive.sources.tables import choice
from ogive.sources.tables.table import Table
from ogive.stats.display.table import slice_of


def measure_each(catalog: Catalog, job: StatsOptions) -> StatsRun:
    order = dict.fromkeys(column.name for table in catalog.tables for column in table.columns)
    skipped, unreported = {error.path for error in catalog.skipped}, catalog.skipped
    found: dict[str, Measured] = {}
    # A file that fails in one column is left out of all columns, so start again without it.
    while tables := [table for table in catalog.tables if table.path not in skipped]:
        found.clear()
        for group in choice.by_column(tables, job.by_channel(catalog)):
            results = list(_measured(replace(catalog, skipped=unreported), group, job))
            unreported = ()
            if broken := set(results[0].stats.skipped) - skipped:
                skipped |= broken
                break
            found |= {x.samples[0].name: x for x in results}
        else:
            results = [found[name] for name in order if name in found]
            return StatsRun(catalog, job, True, results, tuple(sorted(skipped)))
    raise DataError("every file was skipped as broken")


def _measured(catalog: Catalog, tables: list[Table], job: StatsOptions) -> Iterator[Measured]:
    """Yield a result for each column of `tables`, with samples that are named after the column."""
    columns = tables[0].columns
    if len(columns) == 1 and not columns[0].shape and job.by_channel(catalog):
        job = replace(job, per=None)
    few = tables[0].shape[1] <= MOST_HISTOGRAMS and job.axis(catalog) not in (0, -2)
    stats = summarize(replace(catalog, samples=_named(tables, columns[0].name)), job, few, None)
    for at, column in enumerate(columns):
        yield Measured(
            _named(tables, column.name), slice_of(stats, (at,)) if columns[1:] else stats
        )


def _named(tables: list[Table], name: str) -> tuple[Table, ...]:
    copies = tuple(map(copy.copy, tables))
    for table in copies:
        table.name = name
    return copies
