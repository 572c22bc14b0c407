"""Weighted quantiles: from a level to cumulative weights, and from the keys at those to a value.

A *target* asks for the least key at which the cumulative weight reaches some *need*. Each quantile
has two. With weights, `linear` is the mean of the quantile function over a window between its two
targets. The window's *width* is the total weight divided by Kish's effective number of values.
"""

import math

from ogive.kernels import methods
from ogive.kernels.coding import Coding
from ogive.kernels.compiler.kernel import compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline
from ogive.kernels.cpu.annotations import Bytes, Counters, Floats, FloatTable, Ints, IntTable, Keys
from ogive.kernels.cpu.ranks import position
from ogive.kernels.cpu.scalars import from_bits, to_bits, value_of, wide_of
from ogive.kernels.methods import Method

SUM, SUM_ERROR, SQUARES, SQUARES_ERROR, LIGHTEST, HEAVIEST = range(6)
TOTALS = 6
"""The columns of a table of totals, which has a row for the weights of each slice."""
SLIVER = 2.0**-46
"""A window that overlaps a value by less than this share of all weight does so only by rounding."""


@inline
def accumulate(total: float, error: float, x: float) -> tuple[float, float]:
    """Add `x` to a sum and to its rounding error so far, by Knuth's two-sum."""
    new = total + x
    part = new - total
    return new, error + ((total - (new - part)) + (x - part))


@inline
def add_to_totals(row: Floats, total: float, squares: float, least: float, greatest: float) -> None:
    row[SUM], row[SUM_ERROR] = accumulate(row[SUM], row[SUM_ERROR], total)
    row[SQUARES], row[SQUARES_ERROR] = accumulate(row[SQUARES], row[SQUARES_ERROR], squares)
    row[LIGHTEST], row[HEAVIEST] = min(row[LIGHTEST], least), max(row[HEAVIEST], greatest)


@inline
def add_weight(row: Floats, weight: float) -> None:
    add_to_totals(row, weight, weight * weight, weight, weight)


@compiled_with(Passes.UNROLL)
def total_weights(slices: Counters, weights: Floats, totals: FloatTable) -> None:
    for i in range(len(slices)):
        add_weight(totals[slices[i]], weights[i])


@inline
def _next(x: float, steps: int) -> float:
    return from_bits(max(to_bits(x) + steps, 0))


@inline
def _least_share(total: float, q: float) -> float:
    """Return the least weight whose share of `total` rounds to `q` or more, as in NumPy."""
    need = _next(total * q, 2)
    for _ in range(5):
        if _next(need, -1) / total >= q:
            need = _next(need, -1)
    return need


@compiled_with(Passes.UNROLL)
def aim(
    method: Method,
    q: Floats,
    counts: Ints,
    totals: FloatTable,
    needs: FloatTable,
    fractions: FloatTable,
    widths: Floats,
    slivers: Floats,
) -> None:
    """Fill `needs[slice, side * len(q) + quantile]`, and the weight of the upper side.

    A slice whose quantiles are means over windows gets a width and a sliver in place of the latter.
    """
    for s in range(len(counts)):
        n, row = counts[s], totals[s]
        if n == 0:
            continue
        total, each = row[SUM] + row[SUM_ERROR], row[HEAVIEST]
        # Equal weights are counted, so that rounding cannot move a rank. Integers need no such
        # help, and other methods than `linear` treat them as repetitions.
        counted = each == row[LIGHTEST] and (
            method.rule == methods.LINEAR or total > 2.0**53 or each != float(math.floor(each))
        )
        if method.rule == methods.LINEAR and not counted:
            widths[s] = (row[SQUARES] + row[SQUARES_ERROR]) / total
            slivers[s] = min(total * SLIVER, widths[s] / 16)
        for j in range(len(q)):
            if method.rule == methods.INVERTED:
                low = _least_share(float(n) if counted else total, q[j])
                if counted:
                    low = (-math.floor(-low) - 0.5) * each
                high = low
            elif counted:
                rank, fractions[s, j] = position(method, n, q, j)
                low, high = (rank + 0.5) * each, (rank + (fractions[s, j] > 0) + 0.5) * each
            elif method.rule == methods.AVERAGED:
                low, high, fractions[s, j] = total * q[j], _next(total * q[j], 1), 0.5
            else:
                start = (total - widths[s]) * q[j]
                low, high = start + slivers[s], start + widths[s] - slivers[s]
            needs[s, j], needs[s, len(q) + j] = low, high


@compiled_with(Passes.UNROLL)
def locate(
    counts: Ints, weights: Floats, starts: Ints, segments: Ints, needs: Floats, found: Ints
) -> None:
    """Find each target's bin, among the bins of its segment, and take the earlier from its need.

    Bins have `weights`, or if that is empty `counts`. A need beyond the segment's weight finds its
    last bin that is not empty. This is quickest if the needs of a segment ascend.
    """
    segment, previous, at, last = -1, 0.0, 0, 0
    total, error, below, held = 0.0, 0.0, 0.0, 0.0
    for t in range(len(needs)):
        need = needs[t]
        if segments[t] != segment or need < previous:
            segment, at, total, error = segments[t], starts[segments[t]], 0.0, 0.0
        previous = need
        while at < starts[segment + 1] and (total == 0 or total + error < need):
            weight = weights[at] if len(weights) else float(counts[at])
            if weight > 0:
                last, below, held = at, total + error, weight
            total, error = accumulate(total, error, weight)
            at += 1
        # A need that took the whole bin keeps its excess, so that it stays beyond the bin's parts.
        found[t], needs[t] = last, need - below if need < total + error else max(need - below, held)


@compiled_with(Passes.UNROLL)
def sum_windows(
    code: Coding, keys: Keys, weights: Floats, ends: IntTable, widths: Floats, out: FloatTable
) -> None:
    """Sum the sorted records that lie strictly between the `ends` of each window, unless one is -1.

    A row of `out` gets their weight as a share of the width, and their share times their value.
    """
    levels = len(ends) // len(widths)
    for i in range(len(ends)):
        if ends[i, 0] < 0 or ends[i, 1] <= ends[i, 0] + 1 or widths[i // levels] == 0:
            continue
        shares, shares_error, terms, terms_error = 0.0, 0.0, 0.0, 0.0
        for at in range(ends[i, 0] + 1, ends[i, 1]):
            share = weights[at] / widths[i // levels]
            shares, shares_error = accumulate(shares, shares_error, share)
            term = share * value_of(code, wide_of(code, keys[at]))
            terms, terms_error = accumulate(terms, terms_error, term)
        out[i, 0], out[i, 1] = shares + shares_error, terms + terms_error


@compiled_with(Passes.UNROLL)
def share_ends(
    keys: IntTable,
    needs: FloatTable,
    held: FloatTable,
    widths: Floats,
    slivers: Floats,
    between: FloatTable,
    shares: FloatTable,
    fractions: Floats,
    unsummed: Bytes,
) -> None:
    """Find how much of each window its two end keys fill, which weigh `held` in all.

    Set `unsummed` if they and what is known to lie `between` them do not fill it.
    """
    levels = len(keys) // len(widths)
    for s in range(len(widths)):
        width, sliver = widths[s], slivers[s]
        for i in range(s * levels, (s + 1) * levels if width > 0 else 0):
            low = min(max(held[i, 0] - needs[i, 0], 0.0) + sliver, held[i, 0]) / width
            high = min(max(needs[i, 1], 0.0) + sliver, held[i, 1]) / width
            shares[i, 0], shares[i, 1] = low, high
            fractions[i] = high / (low + high) if high > 0 else 0.0
            if keys[i, 0] < keys[i, 1] and keys[i, 0] + 1 < keys[i, 1]:
                unsummed[i] = int(low + high + between[i, 0] < 1 - 4 * sliver / width)


@compiled_with(Passes.UNROLL)
def window_means(
    code: Coding, keys: IntTable, shares: FloatTable, between: FloatTable, out: FloatTable
) -> None:
    """Set `out[quantile, slice]` for each window that has values between its two end keys."""
    for i in range(len(keys)):
        if between[i, 0] == 0:
            continue
        a, b = value_of(code, wide_of(code, keys[i, 0])), value_of(code, wide_of(code, keys[i, 1]))
        total = shares[i, 0] + shares[i, 1] + between[i, 0]
        mean = (a * shares[i, 0] + b * shares[i, 1] + between[i, 1]) / total
        infinite = math.isinf(a) or math.isinf(b)
        out[i % len(out), i // len(out)] = a + b if infinite else min(max(mean, a), b)
