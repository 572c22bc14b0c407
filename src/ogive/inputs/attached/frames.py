"""Frames and their columns as `where`, `weights` or `by` of tables in files."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ogive.core.errors import ArgumentTypeError
from ogive.core.messages import argument
from ogive.inputs.given import for_entries
from ogive.inputs.labelled.companions import LazyCompanions
from ogive.inputs.labelled.frames import channels_of
from ogive.inputs.labelled.named import Named
from ogive.inputs.labelled.unwrap import Unwrapped
from ogive.inputs.libraries import holds_labelled


def aligned_with(tables: Sequence[Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Replace such arguments by an array for each table, aligned as it would be with a frame."""
    by = given["by"]
    if isinstance(by, list | tuple) and holds_labelled(by) and str in map(type, by):
        raise ArgumentTypeError(
            argument("by") + " mixes names with arrays, which only a frame allows; "
            "for a file give only the names of its columns, or one array"
        )
    labelled = {key: x if holds_labelled(x) else None for key, x in given.items()}
    entries = for_entries(**labelled, keys=[table.name for table in tables])
    where, weights, labels = zip(*map(_for_table, tables, entries), strict=True)
    aligned = {"where": where, "weights": weights, "by": labels}
    return {key: x if labelled[key] is None else aligned[key] for key, x in given.items()}


def _for_table(table: Any, own: Mapping[str, Any]) -> tuple[Any, ...]:
    channels = [name for x in table.columns for name in channels_of(x.name, x.shape)]
    outline = Unwrapped(np.broadcast_to(False, table.shape), channels=channels)
    by = () if own["by"] is None else (own["by"],)
    given = Named(None, own["where"], own["weights"], by, ())
    return LazyCompanions.of(given, outline, table.path).loaded()
