"""`where`, `weights` and `by` as columns of the tables whose rows hold images or recordings."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from ogive.core import dtypes
from ogive.core.companions import Companions, Labels
from ogive.inputs.attached import columns
from ogive.sources.catalog import Catalog
from ogive.sources.dataset import Dataset
from ogive.sources.faults import reading
from ogive.sources.tables import media
from ogive.sources.tables.table import ENCODED, Columnar, Extras


def resolved(
    catalog: Catalog, named: Mapping[str, Sequence[str]]
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return what to give in place of each argument's columns, and the names of the labels.

    A column of encoded files becomes a dataset of partners, and any other a dict by sample name.
    """
    places = list(map(media.place_of, catalog.samples))
    tables = list(dict.fromkeys(table for table, _ in places))
    given: dict[str, Any] = {}
    for keyword, (name, *others) in named.items():
        held = (name in x.places and x.described(name).non_numeric in ENCODED for x in tables)
        if not others and all(held):
            given[keyword] = Dataset(media.beside(catalog, name))
    if not (named := {key: names for key, names in named.items() if key not in given}):
        return given, ()

    bare = [table.with_columns((), dtypes.FLOAT64) for table in tables]
    (first, *_), group_names = columns.attach(bare, named)
    assert first.extras is not None
    found = {table: _companions(table, first.extras) for table in tables}
    given |= {keyword: {} for keyword in named}
    distinct: dict[tuple[Columnar, int], Labels] = {}
    for sample, (table, row) in zip(catalog.samples, places, strict=True):
        where, weights, labels = found[table]
        if where is not None:
            given["where"][sample.name] = where[row, 0, ...]
        if weights is not None:
            given["weights"][sample.name] = weights[row, 0, ...]
        if labels is not None:
            code = labels.codes[row, 0, ...]
            own = distinct.setdefault((table, int(code)), Labels(code, labels.codebook))
            given["by"][sample.name] = own
    return given, group_names


def _companions(table: Columnar, extras: Extras) -> Companions:
    """Read the named columns whole. They are small beside the rows' images or recordings."""
    groups = range(len(table.starts) - 1)
    with reading(table.path, "tables"):
        arrays = [
            pa.concat_arrays([x for i in groups for x in table.batches_of(name, i, table.rows)])
            for name in (column.name for column in extras.columns)
        ]
    return extras.converter(table.path)(arrays)
