"""Finding outliers: the samples whose mean or deviation differs most from the others'."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.report.survey import Survey

LEAST_SAMPLES = 3
FEATURES = ("mean", "std")
_PER_MEDIAN, _PER_MEAN = 1.4826, 1.2533
"""Factors from the median and the mean absolute deviation to a normal distribution's sigma."""
_NEGLIGIBLE = 0.01
"""The least scale of a score, as a fraction of the median sample's deviation.

Without it, samples that were already normalised would be ranked by their rounding errors.
"""


class Outlier(NamedTuple):
    row: int
    distance: float
    channel: int
    feature: str
    value: float
    usual: float
    """The median of that feature over the samples it was compared with."""


def furthest(survey: Survey, most: int, layers: bool) -> list[Outlier]:
    """Rank samples by their greatest robust z-score, over each channel's mean and deviation.

    With `layers`, a tensor that recurs in several layers is compared only with its counterparts.
    """
    distances, usuals = np.zeros((2, len(survey.samples)))
    causes = np.zeros(len(survey.samples), np.int32)
    for group in [None, *(_layer_groups(survey) if layers else ())]:
        if group is not None:
            distances[group] = 0
        for channel in range(survey.channels):
            rows = comparable(survey, channel, group)
            if len(rows) < LEAST_SAMPLES:
                continue
            features = survey.moments[1:, rows, channel]
            medians = _median(features)
            for feature, scores in enumerate(_scores(features, medians)):
                further = scores > distances[rows]
                at = rows[further]
                distances[at], usuals[at] = scores[further], medians[feature]
                causes[at] = 2 * channel + feature
    outliers = []
    for row in np.argsort(-distances, kind="stable")[:most].tolist():
        if distances[row]:
            channel, feature = divmod(int(causes[row]), 2)
            numbers = survey.moments[1 + feature, row, channel], usuals[row]
            outliers.append(Outlier(row, distances[row], channel, FEATURES[feature], *numbers))
    return outliers


def _layer_groups(survey: Survey) -> list[Array]:
    """Return the groups of samples whose names differ only in their numbers."""
    groups = defaultdict(list)
    for row, sample in enumerate(survey.samples):
        groups[re.sub(r"\d+", "0", sample.name)].append(row)
    return [np.array(rows) for rows in groups.values() if len(rows) >= LEAST_SAMPLES]


def comparable(survey: Survey, channel: int, among: Array | None = None) -> Array:
    """Return the numbers of the samples that have values in a channel, all of them finite."""
    moments = survey.moments[:, slice(None) if among is None else among, channel]
    rows = np.flatnonzero((moments[0] > 0) & np.isfinite(moments).all(0))
    return rows if among is None else among[rows]


def _median(rows: Array) -> Array:
    middle: Array = 2 * np.median(rows / 2, axis=1)  # The sum of the middle two may overflow.
    return middle


def _scores(features: Array, medians: Array) -> Array:
    with np.errstate(all="ignore"):
        gaps = np.abs(features - medians[:, None])
        scales = np.maximum(_PER_MEDIAN * _median(gaps), _NEGLIGIBLE * medians[1])
        scales = np.where(scales > 0, scales, _PER_MEAN * gaps.mean(1))
        # Rounding keeps ties from depending on the order in which threads merged a sample's parts.
        scores: Array = np.nan_to_num(np.round(gaps / scales[:, None], 6))
        return scores
