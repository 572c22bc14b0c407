"""The scale of the normalising operators' mean and deviation, and their `stats` argument."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.core.recycling import Recycler
from ogive.fn._arguments import at_most_one, constant, memoized, varies
from ogive.graph.lazy import Lazy
from ogive.graph.run import current
from ogive.sources.faults import note
from ogive.stats.result import Stats

_WHITE = {"uint8": 255, "uint16": 65535}
_noted: WeakKeyDictionary[Recycler, set[str]] = WeakKeyDictionary()
"""The notes given so far. Each pipeline has its own pool of memory, and eager calls share one."""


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


def note_unit_mean(x: Lazy, mean: Any, deviation: Any, deviation_name: str) -> None:
    """Give one note if `x` holds 8-bit pixels, but the mean was meant for pixels from 0 to 1."""
    run = current()
    if x.info.scale != 255 or mean is None or not run.size or varies(mean) or varies(deviation):
        return
    if not _suit_unit_pixels(mean, deviation, deviation_name):
        return
    # Bytes of unknown origin are taken for pixels only if they have colours, as masks have none.
    coloured = x.ndim >= 3 and bool((x.shapes[:, x.layout.find("C")] == 3).all())
    if not (x.info.decoded or coloured):
        return
    remedy = f"mean={_times_255(constant('mean', mean))}"
    if deviation is not None:
        remedy += f", {deviation_name}={_times_255(constant(deviation_name, deviation))}"
    message = (
        f"{run.operator}: the mean is between 0 and 1, but the pixels run from 0 to 255; "
        f"if it was measured on pixels from 0 to 1, multiply by 255: {remedy}"
    )
    if message not in (given := _noted.setdefault(run.memory, set())):
        given.add(message)
        note(message)


@memoized
def _suit_unit_pixels(mean: Any, deviation: Any, deviation_name: str) -> bool:
    means = constant("mean", mean)
    if not (means.size and 0 < means.max() < 1 and means.min() >= 0):
        return False
    return deviation is None or not (constant(deviation_name, deviation) > 1).any()


def _times_255(values: Array) -> str:
    return np.array2string(
        255.0 * values,
        max_line_width=1000,
        separator=", ",
        formatter={"float_kind": "{:g}".format},
        threshold=16,
    ).replace("\n", "")
