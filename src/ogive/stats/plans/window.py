"""Windows, which map each slice's keys to bins in order. `kernels/tables.py` has the layout."""

import numpy as np

from ogive.core.dtypes import Array
from ogive.kernels.coding import Coding
from ogive.kernels.tables import BASE, GAP, HIGH, LOW, SHIFT, TIE


def whole_range(code: Coding, slices: int, bins: int) -> Array:
    """Return windows that bin every key by its leading bits, and count the zeros separately."""
    zero = -1 if code.floating and code.low < 0 else code.low if code.bias else 0
    return _windows(np.tile([code.low, code.high, 0, zero], (slices, 1)), bins)


def fitted(code: Coding, samples: list[Array], bins: int) -> Array:
    """Return windows fitted to a sorted sample of each slice. A poor fit costs only time."""
    columns = whole_range(code, len(samples), bins)[:, [LOW, HIGH, GAP, TIE]]
    for row, keys in zip(columns, samples, strict=True):
        sample = keys.astype(np.int64)
        if len(sample) < 64:
            continue
        row[:2] = sample[len(sample) >> 10], sample[~(len(sample) >> 10)]
        edges = np.flatnonzero(np.concatenate(([True], sample[1:] != sample[:-1], [True])))
        commonest = int(sample[edges[np.diff(edges).argmax()]])
        row[3] = -1 if code.floating and commonest == 0 else min(commonest, code.high - 1)
        sizes = sample ^ (sample >> 63)
        if code.floating and len(sizes := sizes[sizes > 0]):
            row[2] = np.partition(sizes, len(sizes) >> 9)[len(sizes) >> 9]
    return _windows(columns, bins)


def separating(code: Coding, samples: list[Array], bins: int) -> Array:
    """Like `fitted`, for quantised data: bins are just narrow enough to part the sampled keys.

    The counters in use then lie close together, and do not compete for the cache.
    """
    columns = fitted(code, samples, bins)[:, [LOW, HIGH, GAP, TIE]]
    # The ends of the gap share a bin, so it must stop short of the smallest values of either sign.
    columns[:, 2] = np.maximum(columns[:, 2] - (1 << code.mantissa), 0)
    windows = _windows(columns, bins)
    for row, keys in zip(windows, samples, strict=True):
        if code.floating and np.isin([-1, 0], keys).all():
            row[TIE] = -1  # No bins can part the two zeros.
        others = keys[(keys < row[TIE]) | (keys > row[TIE] + 1)].astype(np.int64)
        steps = np.diff(others - others.clip(-row[GAP], row[GAP])).view(np.uint64)
        if steps.any():
            row[SHIFT] = max(row[SHIFT], int(steps[steps > 0].min()).bit_length() - 2)
    return windows


def spanning(code: Coding, samples: list[Array], bins: int) -> Array:
    """Return windows that reach just beyond each slice's sorted sample, however small that is."""
    columns = whole_range(code, len(samples), bins)[:, [LOW, HIGH, GAP, TIE]]
    for row, keys in zip(columns, samples, strict=True):
        if len(keys):
            row[:2] = max(int(keys[0]) - 1, code.low), min(int(keys[-1]) + 1, code.high)
            sizes = keys ^ (keys >> 8 * keys.itemsize - 1)
            if code.floating and len(sizes := sizes[sizes > 0]):
                row[2] = max(int(sizes.min()) - (4 << code.mantissa), 0)
    return _windows(columns, bins)


def needs_ranges(samples: list[Array], windows: Array) -> bool:
    """Tell whether to track each bin's least and greatest key.

    In quantised data a bin tends to hold one value, and knowing its range saves a pass.
    """
    return all(map(_repetitive, samples)) and bool(windows[:, SHIFT].any())


def _repetitive(sample: Array) -> bool:
    """Tell whether a sorted sample's distinct values tend to recur."""
    fresh = sample[1:] != sample[:-1]
    return bool(4 * np.count_nonzero(fresh[:-1] & ~fresh[1:]) > np.count_nonzero(fresh))


def _windows(columns: Array, bins: int) -> Array:
    low, high, gap, tie = columns.T
    base = low - np.clip(low, -gap, gap)
    span = (high - np.clip(high, -gap, gap) - base).view(np.uint64)
    shift = np.maximum(bit_length(span) - (bins.bit_length() - 1), 0)
    return np.stack([low, high, gap, base, shift, tie], axis=1)


def bit_length(spans: Array) -> Array:
    """Return `int.bit_length` of each uint64."""
    lengths: Array = np.searchsorted(1 << np.arange(64, dtype=np.uint64), spans, side="right")
    return lengths.astype(np.int64)


def bins_of(windows: Array, keys: Array) -> Array:
    """Return the bin to which each window maps its entry of `keys`."""
    low, high, gap, base, shift = windows[:, :TIE].T
    keys = np.clip(keys, low, high)
    steps = (keys - np.clip(keys, -gap, gap) - base).view(np.uint64)
    bins: Array = (steps >> shift.astype(np.uint64)).view(np.int64)
    return bins


def key_range(windows: Array, bins: Array) -> tuple[Array, Array]:
    """Return the least and greatest key that each window maps to its entry of `bins`."""
    high, gap, base, shift = (windows[:, column] for column in (HIGH, GAP, BASE, SHIFT))
    last = (high - np.clip(high, -gap, gap) - base).view(np.uint64) >> shift.astype(np.uint64)

    def first_key(bins: Array) -> Array:
        closed = base + (bins << shift)
        return np.where(closed > 0, closed + gap, closed - gap)

    limits = np.iinfo(np.int64)
    return (
        np.where(bins == 0, limits.min, first_key(bins)),
        np.where(bins == last.view(np.int64), limits.max, first_key(bins + 1) - 1),
    )
