"""Counter-based random numbers.

Each draw is a hash of its purpose and index, so it does not depend on the order in which work is
done. The generator is SplitMix64. Saved pipeline states rely on these values never changing.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from ogive.core.dtypes import Array

GAMMA = 0x9E3779B97F4A7C15
ROUNDS, LAST_SHIFT = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)), 31


def scrambled(bits: Any) -> Any:
    """Apply SplitMix64's bijective mixing function to an int, an array or a kernel's value."""
    for shift, factor in ROUNDS:
        bits = (bits ^ bits >> shift) * factor
        bits = bits % 2**64 if isinstance(bits, int) else bits
    return bits ^ bits >> LAST_SHIFT


def keys_of(purpose: tuple[int, ...], numbers: Array) -> Array:
    """Return an independent random key for each of `numbers`, seeded by the tuple `purpose`."""
    keys: Array = scrambled(_key_of(purpose) + numbers.astype(np.uint64) * GAMMA)
    return keys


@lru_cache(256)
def _key_of(purpose: tuple[int, ...]) -> int:
    key = 0
    for part in purpose:
        key = scrambled((key + part + GAMMA) % 2**64)
    return key


def uniform(keys: Array, count: int) -> Array:
    """Return a row of `count` draws from [0, 1) for each key."""
    bits: Array = scrambled(keys[:, None] + np.arange(count, dtype=np.uint64) * GAMMA)
    return (bits >> 12) * 2.0**-52


def permutation(purpose: tuple[int, ...], count: int) -> Array:
    """Return the numbers below `count` in a random order."""
    return np.argsort(keys_of(purpose, np.arange(count)))
