"""The samples that stray furthest from the rest."""

from typing import NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.report.survey import Survey

LEAST_SAMPLES = 3
FEATURES = ("mean", "std")
_PER_MEDIAN, _PER_MEAN = 1.4826, 1.2533
"""A normal distribution's deviation, in its median and its mean absolute deviations."""
_NEGLIGIBLE = 0.01
"""Of the deviation within a usual sample. Samples that were normalised differ only by rounding."""


class Stray(NamedTuple):
    row: int
    distance: float
    channel: int
    feature: str
    value: float
    usual: float
    """The median of that feature over the samples."""


def furthest(survey: Survey, most: int) -> list[Stray]:
    """Rank samples by the robust z-score of the mean or deviation in which each is oddest."""
    distances = np.zeros(len(survey.samples))
    causes = np.zeros(len(survey.samples), np.int32)
    medians = np.zeros((survey.channels, 2))
    for channel in range(survey.channels):
        rows = comparable(survey, channel)
        if len(rows) < LEAST_SAMPLES:
            continue
        features = survey.moments[1:, rows, channel]
        medians[channel] = _median(features)
        for feature, scores in enumerate(_scores(features, medians[channel])):
            further = scores > distances[rows]
            distances[rows[further]] = scores[further]
            causes[rows[further]] = 2 * channel + feature
    strays = []
    for row in np.argsort(-distances, kind="stable")[:most].tolist():
        if distances[row]:
            channel, feature = divmod(int(causes[row]), 2)
            value, usual = survey.moments[1 + feature, row, channel], medians[channel, feature]
            strays.append(Stray(row, distances[row], channel, FEATURES[feature], value, usual))
    return strays


def comparable(survey: Survey, channel: int) -> Array:
    """Return the numbers of the samples that have values in a channel, all of them finite."""
    moments = survey.moments[:, :, channel]
    return np.flatnonzero((moments[0] > 0) & np.isfinite(moments).all(0))


def _median(rows: Array) -> Array:
    middle: Array = 2 * np.median(rows / 2, axis=1)  # The sum of the middle two may overflow.
    return middle


def _scores(features: Array, medians: Array) -> Array:
    with np.errstate(all="ignore"):
        gaps = np.abs(features - medians[:, None])
        scales = np.maximum(_PER_MEDIAN * _median(gaps), _NEGLIGIBLE * medians[1])
        scales = np.where(scales > 0, scales, _PER_MEAN * gaps.mean(1))
        # Rounded, so that the order in which threads merged a sample's parts breaks no tie.
        scores: Array = np.nan_to_num(np.round(gaps / scales[:, None], 6))
        return scores
