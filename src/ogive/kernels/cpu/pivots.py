"""Choosing the pivots of a quickselect from a small random sample of its keys.

The sample is a strip of DRAWS vectors, and only its lanes are sorted, which is many times cheaper
than sorting all of it. Each key of vector i is then an estimate of the key that has a share of
about (i + 0.5) / DRAWS of the keys below it, and the vector's median is a good one.
"""

import math

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arithmetic import wrapped
from ogive.kernels.compiler.arrays import get, load, store
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu.annotations import Keys
from ogive.kernels.cpu.sorting import sort_vectors

DRAWS = 16


@inline
def draw_sample(keys: Keys, start: int, stop: int, seed: int, sample: Keys) -> None:
    """Draw a vector from each of DRAWS equal parts of `keys[start:stop]`, and sort the lanes."""
    for i in range(DRAWS):
        place = (i << 16) + (wrapped(seed * (2 * i * i + 1)) >> 32 & 0xFFFF)
        at = start + (place * (stop - start - LANES + 1) >> 16) // DRAWS
        store(sample, i * LANES, load(keys, at, LANES))
    sort_vectors(sample, 0, DRAWS)


@inline
def _ranked(sample: Keys, vector: int, rank: int) -> int:
    """Return the key that has `rank` within one vector of the sample."""
    x, under = load(sample, vector * LANES, LANES), v.splat(0, sample, LANES)
    for i in range(LANES):
        under -= v.convert(x > get(sample, vector * LANES + i), x)
    return int(v.greatest(v.where(under > rank, -1 << v.width(x) - 1, x)))


@inline
def estimate(sample: Keys, share: float) -> int:
    """Return a key that has about `share` of the keys below it. `share` must be less than 1."""
    return _ranked(sample, int(share * DRAWS), LANES // 2)


@inline
def enclose(sample: Keys, first: float, last: float, size: int) -> tuple[int, int]:
    """Return bounds for the keys from the share `first` to the share `last` of `size` keys.

    They usually hold. A wrong bound costs little among few keys, so those get a narrower margin.
    """
    middle, lowest = (first + last) * 0.5, -1 << v.width(sample) - 1
    margin = math.sqrt(middle * (1 - middle)) * (2.2 if size > 512 else 1.2)
    below = math.floor(first * DRAWS - 0.5 - margin)
    above = DRAWS - 1 - math.floor((1 - last) * DRAWS - 0.5 - margin)
    low = _ranked(sample, max(below, 0), LANES // 2 - 1)
    high = _ranked(sample, min(above, DRAWS - 1), LANES // 2)
    return lowest if below < 0 else low, ~lowest if above >= DRAWS else high
