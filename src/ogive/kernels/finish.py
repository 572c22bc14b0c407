"""Kernels over tallies rather than data: merging them, and turning them into answers."""

import math
from itertools import accumulate

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.core.scratch import scratch
from ogive.kernels.coding import Coding
from ogive.kernels.cpu import bracketing, collecting, ranks, selection, settling
from ogive.kernels.cpu.binning import bin_totals, grids, merge_bins
from ogive.kernels.cpu.sums import conclude, from_totals
from ogive.kernels.cpu.sums import merge as merge_moments
from ogive.kernels.methods import Method
from ogive.kernels.pages import Allowance, Pages

__all__ = ["bin_totals", "conclude", "from_totals", "grids", "merge_bins", "merge_moments"]


def positions(method: Method, n: Array, q: Array) -> tuple[Array, Array]:
    """Return, for slices of `n` values, two ranks and a weight for each quantile."""
    wanted, weights = np.empty((len(n), 2 * len(q)), np.int64), np.empty((len(n), len(q)))
    ranks.positions(method, np.ascontiguousarray(n), q, wanted, weights)
    return wanted, weights


def answers(code: Coding, method: Method, keys: Array, weights: Array) -> Array:
    """Return `[quantile, slice]`, as picked integers or float64 bits, from the ranks' keys."""
    out = np.empty(weights.shape[::-1], np.int64)
    ranks.answers(code, method, keys, weights, out)
    return out


def unpack(pages: Pages, sizes: Array | list[int], keep: bool = False) -> tuple[Array, Array]:
    """Return the pages' keys, as scratch, in order of bucket, and where each starts.

    This empties the pages, unless it is to `keep` them.
    """
    if isinstance(sizes, list):  # A few are summed faster without NumPy.
        starts = np.array([0, *accumulate(sizes)], np.int64)
    else:
        starts = np.append(0, sizes.cumsum())
    keys, cursors = scratch("keys", starts[-1] + selection.SLACK, pages.last.dtype), starts.copy()
    for page, used in pages if keep else pages.drain():
        collecting.unpack[dtypes.of(keys.dtype)](page[:used], cursors, keys)
    return keys, starts


def select(pages: Pages, sizes: Array, places: Array, keep: bool = False) -> Array:
    """`unpack`, and return the keys at `places` in the concatenation of the sorted buckets."""
    return select_among(*unpack(pages, sizes, keep), places)


def select_among(keys: Array, starts: Array, places: Array) -> Array:
    """Like `select`, for keys that are in order of bucket. It overwrites them."""
    wanted, back = np.unique(places, return_inverse=True)
    found, work = np.empty_like(wanted), np.empty(4 * (len(wanted) + 1), np.int64)
    spare = scratch("spare keys", np.diff(starts).max() + selection.SLACK, keys.dtype)
    selection.select_in_buckets[dtypes.of(keys.dtype)](keys, starts, wanted, found, spare, work)
    return found[back]


def settle(sizes: Array, bounds: Array, about: Array, wanted: Array, keys: Array) -> Array | None:
    """Return the ranks inside each bracket as `settling.settle` finds them, or None on a miss."""
    inner = np.empty_like(wanted)
    return None if settling.settle(sizes, bounds, about, wanted, inner, keys) else inner


def select_inside(pages: Pages, sizes: list[int], inner: Array, keys: Array) -> None:
    """Fill the `keys` of the ranks that `settle` gave, from buckets of `sizes` keys in `pages`."""
    collected, starts = unpack(pages, sizes)
    dtype, work = dtypes.of(collected.dtype), np.empty(3 * selection.WORK, np.int64)
    spare = scratch("spare keys", max(sizes) + selection.SLACK, collected.dtype)
    kernel = selection.select_in_buckets[dtype]
    settling.select_inside[dtype](kernel, collected, starts, inner, keys, spare, work)


def tighten(pages: Pages, bounds: Array) -> tuple[Pages, Array]:
    """Return the pages, and the counts about `bounds`, of a second bracket inside each first."""
    dtype = dtypes.of(pages.last.dtype)
    fewer, about = Pages(dtype, Allowance(math.inf)), np.zeros((len(bounds), 4), np.int64)
    for page, used in pages:
        at = 0
        while at < used and fewer.make_room(collecting.RESERVE):
            at, fewer.used = bracketing.tighten[dtype](
                page, used, at, fewer.last, fewer.used, bounds, about
            )
    return fewer, about
