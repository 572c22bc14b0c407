"""Taking the `Stats` of one group or one slice out of a larger one."""

import reprlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.core import dtypes
from ogive.core.errors import ArgumentTypeError, MissingGroupError
from ogive.kernels.methods import METHODS
from ogive.stats import group_labels
from ogive.stats.fields import Field, result_type
from ogive.stats.statistics import FIELDS
from ogive.stats.statistics.histogram import Histogram

if TYPE_CHECKING:
    from ogive.stats.result import Stats

_MOST_LISTED = 8


def position_of(stats: "Stats", label: object) -> int | None:
    """Return the number of the group with this label, or None if there is none."""
    if stats.groups is None:
        raise ArgumentTypeError(
            f"these Stats have no groups in which to look up {reprlib.repr(label)}; measure with "
            "by= to have groups, or read a statistic as an attribute, such as stats.mean"
        )
    return group_labels.position(stats.groups, label)


def group_named(stats: "Stats", label: object) -> "Stats":
    if (number := position_of(stats, label)) is not None:
        return group_at(stats, number)
    groups = stats.groups or ()
    listed = ", ".join(map(group_labels.literal, groups[:_MOST_LISTED]))
    if rest := max(len(groups) - _MOST_LISTED, 0):
        listed += f" and {rest:,} more, which stats.groups lists"
    known = f"the labels are {listed}" if groups else "no value had a label"
    raise MissingGroupError(f"no group has the label {reprlib.repr(label)}; {known}")


def group_at(stats: "Stats", number: int) -> "Stats":
    """Return the `Stats` that the values of one group would have if they were measured alone."""
    own = _values(stats, lambda field, value: field.of_group(value, number))
    if stats.histogram is not None and stats.edges is None:
        own["histogram"] = _without_spare_bins(own["histogram"])
    part = stats._replace(**own, groups=None)
    vars(part).pop("_group_names", None)
    return part


def slice_of(stats: "Stats", at: tuple[Any, ...]) -> "Stats":
    """Return the `Stats` of the slice at `at` along the kept axes, with all of its groups."""
    index = at if stats.groups is None else (slice(None), *at)
    own = _values(stats, lambda field, value: field.at(value, index))
    part = stats._replace(**own, labels=None)
    vars(part).pop("_dimensions", None)
    return part


def _values(stats: "Stats", take: Callable[[Field, Any], Any]) -> dict[str, Any]:
    """Return a part of each field.

    An empty slice turns all integer results into floats. A part without one gets integers back.
    """
    values = ((field, getattr(stats, field.name)) for field in FIELDS)
    own = {field.name: take(field, value) for field, value in values if value is not None}
    picks = METHODS[stats.method].picks
    types = result_type(dtypes.ALL[stats.dtype], stats.abs, stats.unit, picks, len(stats.q))
    for field in FIELDS:
        if field.kind in ("element", "quantile"):
            dtype, value = getattr(types, field.kind).numpy, own[field.name]
            if dtype.kind != "f" and value.dtype.kind == "f" and own["count"].all():
                own[field.name] = _as_integers(value, dtype)
    return own


def _as_integers(values: Any, dtype: np.dtype[Any]) -> Any:
    """The greatest 64-bit integers were rounded to a float that the dtype cannot hold."""
    most = 1 if dtype.kind == "b" else np.iinfo(dtype).max
    integers = [min(int(x), most) for x in np.ravel(values).tolist()]
    array = np.array(integers, dtype).reshape(np.shape(values))
    array.flags.writeable = False
    return array[()]


def _without_spare_bins(histogram: Histogram) -> Histogram:
    """All slices have as many bins as the one that needs most, which may be another group's."""
    counts, edges = histogram
    used = np.flatnonzero(counts.reshape(-1, counts.shape[-1]).any(0))
    bins = int(used.max(initial=0)) + 1
    return Histogram(counts[..., :bins], edges[..., : bins + 1])
