"""A few numbers for every sample, by which the samples can be compared."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ogive.core.dtypes import Array
from ogive.sources.sample import Sample
from ogive.stats.result import Stats

MOST_COMPARED = 4096
BYTES_PER_CHANNEL = 24
"""What one channel of one sample takes."""


class Form(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


class Survey:
    """Each sample's form, its missing values, and the moments of its first `channels` channels."""

    def __init__(self, samples: Sequence[Sample], channels: int, pooled: bool = False) -> None:
        self.samples, self.channels = samples, channels
        self.pooled = pooled
        """Whether its one channel stands for all of a sample's own."""
        self.moments = np.zeros((3, len(samples), channels))
        """Count, mean and deviation. The mean of values that include an infinity is not finite."""
        self.missing = np.zeros((2, len(samples)), np.int64)
        """How many are NaN, and how many masked."""
        self.forms: list[Form | None] = [None] * len(samples)
        self._distinct: dict[Form, Form] = {}
        for index, sample in enumerate(samples):
            if sample.shape is not None and sample.dtype is not None:
                self.describe(index, Form(sample.shape, sample.dtype.name))

    @classmethod
    def of(cls, samples: Sequence[Sample], every: Sequence[Stats], forms: Sequence[Form]) -> Self:
        """Return the survey of samples that were measured apart."""
        moments = [_moments(stats) for stats in every]
        sizes = {own.shape[1] for own in moments}
        alike = len(sizes) == 1 and max(sizes) <= MOST_COMPARED
        survey = cls(samples, max(sizes) if alike else 1, not alike)
        for index, (stats, own, form) in enumerate(zip(every, moments, forms, strict=True)):
            if own.size:
                survey.moments[:, index] = own if alike else _pooled(own[..., None])
            survey.missing[:, index] = stats.nans.sum(), stats.masked.sum()
            survey.describe(index, form)
        return survey

    def describe(self, index: int, form: Form) -> None:
        """Learn a sample's form, unless its header told it."""
        if self.forms[index] is None:
            self.forms[index] = self._distinct.setdefault(form, form)

    def add(self, rows: Sequence[int], moments: Array, missing: Array) -> None:
        """Take in more values of the samples at `rows`, which all differ."""
        self.moments[:, rows] = _pooled(np.stack([self.moments[:, rows], moments], 1))
        self.missing[:, rows] += missing

    def leave_out(self, paths: Sequence[str]) -> None:
        """Forget what was seen of some files before they broke."""
        broken = set(paths)
        for index, sample in enumerate(self.samples if broken else ()):
            if sample.path in broken:
                self.moments[:, index], self.missing[:, index], self.forms[index] = 0, 0, None

    def commonest(self) -> list[tuple[Form, int]]:
        """Return each form with its number of samples. Ties keep the order of the samples."""
        return Counter(filter(None, self.forms)).most_common()

    def infinite(self) -> Array:
        """Return the numbers of the samples that hold an infinity."""
        count, mean, _ = self.moments
        return np.flatnonzero(((count > 0) & ~np.isfinite(mean)).any(1))

    def constant(self) -> Array:
        """Return the numbers of the samples in which no channel varies, though one could."""
        count, _, std = self.moments
        return np.flatnonzero(((count <= 1) | (std == 0)).all(1) & (count > 1).any(1))


def _moments(stats: Stats) -> Array:
    """Return the count, mean and deviation of each channel, with its groups pooled."""
    own = np.array([stats.count, stats.mean, stats.std], float)
    if stats.groups is not None:
        if stats.weight is not None:
            own[0] = stats.weight
        own = _pooled(own) if stats.groups else np.zeros((3, *own.shape[2:]))
        own[0] = stats.count.sum(0)
    return own.reshape(3, -1)


def _pooled(moments: Array) -> Array:
    """Pool `[count, mean or deviation, part, ...]` over the parts, without squaring any value."""
    count = moments[0]
    mean, std = np.where(count > 0, moments[1:], 0)
    total = count.sum(0)
    weights = count / np.where(total > 0, total, 1)
    pivot = np.take_along_axis(mean, count.argmax(0)[None], 0)[0]  # Equal means stay exact.
    with np.errstate(all="ignore"):
        gaps = np.where(count > 0, mean - pivot, 0)
        shift = (weights * gaps).sum(0)
        spread = np.hypot.reduce(np.sqrt(weights) * np.hypot(std, gaps - shift), 0)
        return np.array([total, pivot + shift, spread])


def affordable(samples: int, shape: tuple[int, ...], memory: int) -> int:
    """Return how many channels of results of `shape` a survey can hold in half of `memory`."""
    fit = memory // 2 // (BYTES_PER_CHANNEL * samples)
    return min(math.prod(shape), MOST_COMPARED, max(fit, 1))
