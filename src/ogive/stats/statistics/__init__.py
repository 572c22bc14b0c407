"""The statistics. Each is declared in one file, and registered in `STATISTICS`.

`Stats`, its file, its table, the planner and `Meter` all follow from these declarations.
"""

from functools import cache, lru_cache

from ogive.stats.request import Request
from ogive.stats.statistics import (
    covariance,
    given_histogram,
    higher_moments,
    histogram,
    moments,
    quantiles,
    robust,
)
from ogive.stats.statistics.base import Statistic

STATISTICS: tuple[Statistic, ...] = (
    moments.MomentsStatistic(),
    higher_moments.HigherMomentsStatistic(),
    covariance.CovarianceStatistic(),
    histogram.HistogramStatistic(),
    given_histogram.GivenHistogramStatistic(),
    robust.RobustStatistic(),
    quantiles.QuantilesStatistic(),
)
"""The moments come first and the quantiles last, as one kernel can serve those two plans."""

_IN_STATS = [field for each in STATISTICS if each.in_stats for field in each.fields]
FIELDS = tuple({field.name: field for field in _IN_STATS}.values())
"""One for each name. The two histograms fill the same field, and save it in the same way."""


@lru_cache(maxsize=64)
def requested(request: Request) -> frozenset[str]:
    """Return the names of the statistics that a call asks for."""
    return frozenset([each.name for each in STATISTICS if each.is_requested(request)])


@cache
def statistics_of(names: frozenset[str]) -> tuple[Statistic, ...]:
    """Return the statistics with these names, in the order of `STATISTICS`."""
    return tuple(each for each in STATISTICS if each.name in names)
