"""The `stats` argument of the normalising operators, which replaces a mean and a deviation."""

from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.fn._arguments import at_most_one
from ogive.graph.lazy import Lazy
from ogive.stats.result import Stats

_WHITE = {"uint8": 255, "uint16": 65535}


def check_stats(stats: Any, **replaced: Any) -> None:
    if stats is None:
        return
    if not isinstance(stats, Stats):
        raise ArgumentTypeError(
            f"stats must come from og.summarize or og.Stats.load, not be a {type(stats).__name__}"
        )
    for name, value in replaced.items():
        at_most_one(stats=stats, **{name: value})
    if stats.groups is not None:
        raise ArgumentError(
            "stats have groups, each with its own mean and std; "
            "pass those of one group, as stats[label], or measure without by="
        )
    if stats.abs:
        raise ArgumentError("stats were measured with abs=True; measure the values themselves")
    if not np.isfinite([stats.mean, stats.std]).all():
        raise ArgumentError(
            f"stats have mean {stats.mean} and std {stats.std}; "
            "measure finite values, with where= or nodata="
        )


def mean_and_std(stats: Stats, x: Lazy) -> tuple[Array, Array]:
    """Return the mean and standard deviation of `stats`, converted to the pixel scale of `x`.

    Values that are not known to be pixels are not converted.
    """
    measured, given = 1 if stats.unit else _WHITE.get(stats.dtype), x.info.scale
    if given is None and x.dtype.kind == "f" and (measured or 1) > 1:
        raise ArgumentError(
            f"stats were measured on {stats.dtype}, and this {x.dtype} input may run to 1 or to "
            f"{measured}; for the first measure with unit=True, and for the second pass the "
            "values of stats.mean and stats.std"
        )
    factor = given / measured if given and measured else 1
    return np.asarray(stats.mean * factor), np.asarray(stats.std * factor)
