"""`--sort`, which orders the samples of `--each` by one of their statistics."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ogive.cli.measuring import StatsOptions
from ogive.core.errors import ArgumentError
from ogive.measure.each import Measured
from ogive.stats.display.table import number_columns
from ogive.stats.levels import percent


def sort_key(column: str, job: StatsOptions, each: bool) -> Callable[[Measured], Any]:
    """Return the key for a column of the table. A leading minus sign reverses the order."""
    if not each:
        raise ArgumentError("--sort orders the samples of --each; add --each")
    name, sign = column.removeprefix("-"), -1 if column.startswith("-") else 1
    levels = {percent(level): i for i, level in enumerate(job.quantiles)}
    fields = number_columns(job.checked())
    fields += ["weight"] * (job.weights is not None or job.equal_samples)
    if name not in (*fields, *levels):
        names = ", ".join([*fields, *levels])
        raise ArgumentError(f"--sort must be one of {names}; not {column!r}")

    def key(measured: Measured) -> tuple[bool, Any]:
        """A sample with several slices goes by the greatest. One with no number comes last."""
        stats = measured.stats
        values = stats.quantiles[levels[name]] if name in levels else getattr(stats, name)
        numbers = [x for x in np.ravel(values).tolist() if not math.isnan(x)]
        return not numbers, sign * max(numbers, default=0)

    return key
