"""Dividing a frame by the dtypes of its columns, so that `each=True` measures each in its own."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np

from ogive.inputs.labelled import columns
from ogive.inputs.labelled.columns import Column
from ogive.inputs.labelled.frames import channels_of
from ogive.inputs.labelled.named import is_name, named
from ogive.inputs.labelled.names import Label, plain
from ogive.inputs.libraries import library_of
from ogive.inputs.spec import InputSpec


def by_dtype(frame: Any, spec: InputSpec) -> tuple[list[Any], tuple[Label, ...]]:
    """Return frames whose measured columns have one dtype each, and the order of their channels.

    If a companion may differ between columns, the frame stays whole and the order is empty.
    """
    given = spec.where, spec.weights, spec.by
    if not all(_is_for_rows(each, frame) for each in given):
        return [frame], ()
    frame, described = _described(frame)
    rest = named(frame, *given).data
    measured = set(rest.column_names if library_of(rest) == "arrow" else rest.columns)
    shared = [i for i, (name, _) in enumerate(described) if name not in measured]
    places: dict[Any, list[int]] = defaultdict(list)
    order: list[Hashable] = []
    others = []
    for i, (name, column) in enumerate(described):
        if name in measured and column.non_numeric:
            others.append(i)
        elif name in measured:
            places[column.dtype].append(i)
            order += channels_of(name, column.shape)
    if len(places) < 2:
        return [frame], ()
    first, *later = places.values()
    # The first frame has the columns without numbers too, so that they are noted once.
    return [_selected(frame, own + shared) for own in (first + others, *later)], plain(order)


def _is_for_rows(given: Any, frame: Any) -> bool:
    if given is None or is_name(given, frame):
        return True
    if not library_of(given):
        return isinstance(given, np.ndarray) and given.shape == (len(frame), 1)
    if library_of(given) == library_of(frame) == "pandas" and hasattr(given, "iloc"):
        return bool(given.ndim == 1 and given.index.isin(frame.index).all())
    return bool(np.shape(given) == (len(frame),))


def _described(frame: Any) -> tuple[Any, list[tuple[Any, Column]]]:
    if library_of(frame) == "pandas":
        return frame, [(name, columns.of_pandas(x)) for name, x in frame.items()]
    if library_of(frame) == "polars":
        return frame, [(x.name, columns.of_polars(x)) for x in frame.get_columns()]
    from ogive.inputs.labelled import arrow

    table = arrow.imported(frame)
    return table, arrow.columns_of(table)


def _selected(frame: Any, places: list[int]) -> Any:
    if library_of(frame) == "arrow":
        return frame.select(places)
    return frame.iloc[:, places] if library_of(frame) == "pandas" else frame[:, places]
