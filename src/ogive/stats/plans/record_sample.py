"""Sampling arrays in memory, to fit the bins of record select. A poor fit costs only time."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.inputs.arrays import Arrays
from ogive.inputs.source import Chunking
from ogive.kernels import record_tables
from ogive.kernels.coding import key_dtype
from ogive.stats.plan import Reduction

_SAMPLE = 1 << 13
_LONG = 1 << 16
"""Slices of so many values repay a sample of their own."""
_DEVIATIONS = 4
"""How many standard errors of the sample a narrow window reaches beyond the outermost levels."""


class Fit(NamedTuple):
    samples: list[Array]
    """Sorted keys, either one array for all the slices or one for each."""
    narrow: bool = False
    """Whether they are only those near the quantiles, so that the rest need no bins."""


def fit(reduction: Reduction, source: Arrays) -> Fit:
    slices = math.prod(source.shape)
    if reduction.groups or reduction.length < _LONG:
        return Fit([np.sort(_drawn(reduction, source, -(-_SAMPLE // slices))[0])])
    keys, owners, weights = _drawn(reduction, source, min(_SAMPLE, 256 + reduction.length // 512))
    order = np.argsort(owners, kind="stable")
    starts = np.searchsorted(owners[order], np.arange(slices + 1)).tolist()
    parts = [
        order[start:stop][np.argsort(keys[order[start:stop]])] for start, stop in pairwise(starts)
    ]
    # The weights that `equal_samples` will give are not known yet.
    if not source.equal_samples:
        near = [part[_near(reduction.q, weights[part])] for part in parts]
        if 2 * sum(map(len, near)) < len(keys):
            return Fit([keys[part] for part in near], True)
    return Fit([keys[part] for part in parts])


def _drawn(reduction: Reduction, source: Arrays, count: int) -> list[Array]:
    """Return the keys, slices and weights of about `count` values of each source slice."""
    counts = reduction.replace(slices=math.prod(source.shape)).new_counts()
    arguments = reduction.absolute, (counts, np.empty(0), np.empty(0, np.uint32))
    parts = [[np.empty(0, key_dtype(reduction.dtype)), np.empty(0, np.uint32), np.empty(0)]]
    for piece in source.sample(count).pieces(Chunking(1 << 30, 1 << 30, False)):
        for block in piece.blocks:
            for records, n in record_tables.sifted(block, *arguments, *record_tables.EVERYTHING):
                parts.append([column[:n].copy() for column in records])
    return [np.concatenate(columns) for columns in zip(*parts, strict=True)]


def _near(q: Array, weights: Array) -> slice:
    """Return the part of a sorted sample within which the quantiles at `q` very likely lie."""
    if not len(weights):
        return slice(0)
    with np.errstate(under="ignore"):
        weights = weights / weights.max()
        shares = np.cumsum(weights)
        variance = np.square(weights).sum() / shares[-1] ** 2
        margins = _DEVIATIONS * (np.sqrt(q * (1 - q) * variance) + variance)
        levels = np.array([(q - margins).min(), (q + margins).max()])
        start, last = np.searchsorted(shares, levels * shares[-1]).tolist()
    return slice(start, last + 1)
