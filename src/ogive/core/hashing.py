"""Randomness by address: a draw is a hash of what it is for, so no order of work can change it.

The generator is SplitMix64. Saved pipeline state relies on these values staying as they are.
"""

from typing import Any

import numpy as np

from ogive.core.dtypes import Array

GAMMA = 0x9E3779B97F4A7C15


def scrambled(bits: Any) -> Any:
    """Mix uint64 values, in an array or in a kernel, one to one."""
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return bits ^ bits >> 31


def keys_of(purpose: tuple[int, ...], numbers: Array) -> Array:
    """Return an unrelated key for each of some `numbers`, and for each `purpose`."""
    key = np.random.SeedSequence([part % 2**64 for part in purpose]).generate_state(1, np.uint64)
    keys: Array = scrambled(key + numbers.astype(np.uint64) * GAMMA)
    return keys


def uniform(keys: Array, count: int) -> Array:
    """Return a row of `count` draws from [0, 1) for each key."""
    bits: Array = scrambled(keys[:, None] + np.arange(count, dtype=np.uint64) * GAMMA)
    return (bits >> 12) * 2.0**-52


def permutation(purpose: tuple[int, ...], count: int) -> Array:
    """Return the numbers below `count` in a random order."""
    return np.argsort(keys_of(purpose, np.arange(count)))
