"""Kernels over tallies rather than data: merging them, and turning them into answers."""

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.kernels.coding import Coding
from ogive.kernels.cpu import collecting, ranks, selection
from ogive.kernels.cpu.binning import bin_totals, grids, merge_bins
from ogive.kernels.cpu.sums import conclude, from_totals
from ogive.kernels.cpu.sums import merge as merge_moments
from ogive.kernels.methods import Method
from ogive.kernels.pages import Pages

__all__ = ["bin_totals", "conclude", "from_totals", "grids", "merge_bins", "merge_moments"]


def positions(method: Method, n: Array, q: Array) -> tuple[Array, Array]:
    """Return, for slices of `n` values, two ranks and a weight for each quantile."""
    wanted, weights = np.empty((len(n), 2 * len(q)), np.int64), np.empty((len(n), len(q)))
    ranks.positions(method, n, q, wanted, weights)
    return wanted, weights


def answers(code: Coding, method: Method, keys: Array, weights: Array) -> Array:
    """Return `[quantile, slice]`, as picked integers or float64 bits, from the ranks' keys."""
    out = np.empty(weights.shape[::-1], np.int64)
    ranks.answers(code, method, keys, weights, out)
    return out


def unpack(pages: Pages, sizes: Array) -> tuple[Array, Array]:
    """Empty `pages`; return their keys in order of bucket, and where each bucket starts."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    keys, cursors = np.empty(starts[-1] + selection.SLACK, pages.last.dtype), starts.copy()
    remaining = pages.release()
    while remaining:
        collecting.unpack[dtypes.of(keys.dtype)](remaining.pop(), cursors, keys)
    return keys, starts


def select(pages: Pages, sizes: Array, places: Array) -> Array:
    """Return the keys at `places`, were the buckets each sorted and laid end to end."""
    keys, starts = unpack(pages, sizes)
    wanted, back = np.unique(places, return_inverse=True)
    found, work = np.empty_like(wanted), np.empty(4 * (len(wanted) + 1), np.int64)
    spare = np.empty(sizes.max() + selection.SLACK, keys.dtype)
    selection.select_in_buckets[dtypes.of(keys.dtype)](keys, starts, wanted, found, spare, work)
    return found[back]
