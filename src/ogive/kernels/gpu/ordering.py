"""Order statistics of keys that one program holds in its registers, a slice to a row.

Keys that do not count are replaced by the greatest, and so are never reached.
"""

import triton
import triton.language as tl

from ogive.kernels.gpu import loading

MOST_KEYS = 1 << 15
_LONGEST_UNROLLED = tl.constexpr(128)
"""Up to this width, a loop's own instructions would add half to those of a median."""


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
    """Merge sorted runs in pairs, into runs of this length that ascend and descend by turns."""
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
    """Return each row's keys at `rank` and at the next; the first lies from `low` to `high`."""
    top: tl.constexpr = loading.greatest_key(keys.dtype.primitive_bitwidth)
    while tl.max((low < high).to(tl.int32)) > 0:
        middle = low + (loading.unsigned(high - low) >> 1).to(keys.dtype)
        reached = loading.per_slice((keys <= middle).to(tl.int32))
        # A cut just after the rank ends the search, long before the bits run out.
        low = tl.where(reached <= rank, middle + 1, tl.where(reached == rank + 1, middle, low))
        high = tl.where(reached <= rank, high, middle)
        low = tl.minimum(low, high)
    within = keys <= high
    key = tl.max(tl.where(within, keys, -top - 1), 1, keep_dims=True)
    following = tl.min(tl.where(within, top, keys), 1, keep_dims=True)
    return key, tl.where(loading.per_slice(within.to(tl.int32)) > rank + 1, key, following)
