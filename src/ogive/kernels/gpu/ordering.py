"""Order statistics of keys that one program holds in its registers, with one slice per row.

NaN and masked keys are replaced by the largest key, so no valid rank ever reaches them.
"""

import triton
import triton.language as tl

from ogive.kernels.gpu import loading

MOST_KEYS = 1 << 15
_LONGEST_UNROLLED = tl.constexpr(128)
"""Rows up to this width are sorted unrolled: a loop would add half to a median's instructions."""


def warps_for(keys: int) -> int:
    """Return how many warps should hold that many keys. One alone needs no barriers."""
    return max(1, keys >> 10)


@triton.constexpr_function
def _log2(size: int) -> int:
    return size.bit_length() - 1


@triton.jit
def _exchanged(keys: tl.tensor, apart: tl.constexpr) -> tl.tensor:
    """Of each two keys that lie `apart` in a row, put the lesser first."""
    height: tl.constexpr = keys.shape[0]
    width: tl.constexpr = keys.shape[1]
    pairs = tl.reshape(keys, [height, width // (2 * apart), 2, apart])
    second = (tl.arange(0, 2) == 1)[None, None, :, None]
    other = tl.sum(pairs, 2, keep_dims=True) - pairs
    return tl.reshape(tl.where((pairs < other) != second, pairs, other), [height, width])


@triton.jit
def _merged(keys: tl.tensor, run: tl.tensor) -> tl.tensor:
    """Merge pairs of sorted runs into runs of `run`, alternately ascending and descending."""
    width: tl.constexpr = keys.shape[1]
    # Inverting the bits of a run that must descend lets every exchange go the same way.
    inverted = tl.where(tl.arange(0, width)[None, :] & run != 0, -1, 0).to(keys.dtype)
    keys ^= inverted
    for step in tl.static_range(_log2(width)):
        if width >> step <= run:
            keys = _exchanged(keys, width >> step + 1)
    return keys ^ inverted


@triton.jit
def ascending(keys: tl.tensor) -> tl.tensor:
    """Sort each row with a bitonic network.

    A long row's merges are a loop, whose body has one exchange for each distance. Unrolled, the 78
    exchanges of 4,096 keys take 15 to 30 seconds to compile, and the 12 of the loop take one.
    """
    if keys.shape[1] <= _LONGEST_UNROLLED:
        for stage in tl.static_range(_log2(keys.shape[1])):
            keys = _merged(keys, 2 << stage)
    else:
        run = 2
        while run <= keys.shape[1]:
            keys, run = _merged(keys, run), 2 * run
    return keys


@triton.jit
def at_ranks(keys: tl.tensor, ranks: tl.tensor) -> tl.tensor:
    """Return the keys at some columns of each row."""
    if ranks.shape[1] == 1:
        return loading.per_slice(tl.where(tl.arange(0, keys.shape[1])[None, :] == ranks, keys, 0))
    else:
        # Triton gathers along one axis of two with `(width / 32) ** 2` shuffles, soon too many to
        # compile. From a flat tensor it gathers through shared memory.
        places = tl.arange(0, keys.shape[0])[:, None] * keys.shape[1] + ranks
        found = tl.gather(tl.reshape(keys, [keys.numel]), tl.reshape(places, [places.numel]), 0)
        return tl.reshape(found, ranks.shape)


@triton.jit
def neighbours(
    keys: tl.tensor, rank: tl.tensor, low: tl.tensor, high: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Return each row's keys at `rank` and `rank + 1`, by bisecting the range `low` to `high`."""
    top: tl.constexpr = loading.greatest_key(keys.dtype.primitive_bitwidth)
    while tl.max((low < high).to(tl.int32)) > 0:
        middle = low + (loading.unsigned(high - low) >> 1).to(keys.dtype)
        reached = loading.per_slice((keys <= middle).to(tl.int32))
        # Stop as soon as exactly rank + 1 keys lie at or below the midpoint, which is usually long
        # before the range is one key wide.
        low = tl.where(reached <= rank, middle + 1, tl.where(reached == rank + 1, middle, low))
        high = tl.where(reached <= rank, high, middle)
        low = tl.minimum(low, high)
    within = keys <= high
    key = tl.max(tl.where(within, keys, -top - 1), 1, keep_dims=True)
    following = tl.min(tl.where(within, top, keys), 1, keep_dims=True)
    return key, tl.where(loading.per_slice(within.to(tl.int32)) > rank + 1, key, following)
