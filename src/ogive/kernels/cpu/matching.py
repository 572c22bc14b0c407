"""Finding the elements that equal an order statistic, for its index and its gradient.

These kernels take a view of any three axes, the last of them contiguous. An element's slice is the
dot product of its indices with `steps`, and its position in that slice the dot product with
`places`. A slice's targets are in the format that `lanes_of` returns. The two zeros compare equal,
and so do all NaNs. `nan` tells whether any target is NaN.
"""

from typing import NamedTuple, TypeAlias

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import get, load, prefetch, put, store
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import Ints, Keys
from ogive.kernels.cpu.lanes import float_bits, is_nan, lanes_of
from ogive.kernels.cpu.loading import AHEAD, View, is_float, item_size, load_filtered

STRETCH = 1024
"""The number of values that are compared with each target in turn, while they are in L1 cache."""

Run: TypeAlias = tuple[int, int, int]
"""Where a run starts in the values, in the mask and among the slices."""
Part: TypeAlias = tuple[int, int]


class Steps(NamedTuple):
    outer: int
    middle: int
    inner: int


@inline
def _start(view: View, o: int, m: int, steps: Steps) -> Run:
    values, mask = view.values, view.mask
    at = o * values.strides[0] + m * values.strides[1]
    return at, o * mask.strides[0] + m * mask.strides[1], o * steps.outer + m * steps.middle


@inline
def _each(array: Keys, s: int, i: int, across: bool) -> Vec:
    """Return the entry of `array` for each lane's slice, from value `i` of a run on.

    If `across`, each lane has its own slice. `array` must be padded by LANES elements.
    """
    return load(array, s + i, LANES) if across else v.splat(get(array, s), array, LANES)


@inline
def _equal(view: View, run: Run, i: int, target: Vec, plain: bool) -> tuple[Vec, Vec]:
    """Load the raw lanes from value `i` of a run on. Return them, and -1 in each lane that matches.

    `plain` promises a whole vector, no filter, and no NaN among the targets.
    """
    values, at = view.values, run[0] + i * item_size(view.values)
    prefetch(values, at + AHEAD)
    if plain:
        raw, wanted = load(values, at, LANES), 0
    else:
        raw, wanted = load_filtered(view, at, run[1] + i, values.shape[2] - i)
    x = lanes_of(view, raw)
    hits = v.convert(v.as_float(x) == v.as_float(target) if is_float(values) else x == target, x)
    if plain:
        return raw, hits
    hits |= v.convert(is_nan(values, x) & is_nan(values, target), x)
    return raw, v.where(v.from_bitmask(wanted, x), hits, 0)


@inline
def _plain_part(view: View, nan: bool) -> int:
    return 0 if view.filtered or nan else int(view.values.shape[2] & -LANES)


@inline
def _find_across(
    view: View, run: Run, start: int, stop: int, targets: Keys, found: Keys, place: int, plain: bool
) -> None:
    for j in range((stop - start + LANES - 1) // LANES):
        i = start + j * LANES
        _, hits = _equal(view, run, i, load(targets, run[2] + i, LANES), plain)
        old = load(found, run[2] + i, LANES)
        store(found, run[2] + i, v.minimum(v.as_unsigned(old), v.as_unsigned(~hits | place)))


@inline
def _find_along(view: View, run: Run, target: Vec, plain: int) -> int:
    for i in range(0, plain & -32, 32):
        hits = 0
        for j in range(0, 32, LANES):
            hits |= v.bitmask(_equal(view, run, i + j, target, True)[1] < 0) << j
        if hits:
            return int(i + v.first_bit(hits))
    for i in range(plain & -32, view.values.shape[2], LANES):
        hits = v.bitmask(_equal(view, run, i, target, False)[1] < 0)
        if hits:
            return int(i + v.first_bit(hits))
    return -1


@Kernel
def find(view: View, steps: Steps, places: Steps, nan: bool, targets: Keys, found: Keys) -> None:
    """Set `found`, which starts as -1, to the first position that holds each slice's target."""
    (outer, middle, inner), plain = view.values.shape, _plain_part(view, nan)
    for o in range(outer):
        for m in range(middle):
            run, place = _start(view, o, m, steps), o * places.outer + m * places.middle
            if steps.inner:
                _find_across(view, run, 0, plain, targets, found, place, True)
                _find_across(view, run, plain, inner, targets, found, place, False)
            elif get(found, run[2]) < 0:
                i = _find_along(view, run, _each(targets, run[2], 0, False), plain)
                put(found, run[2], i if i < 0 else place + i)


@inline
def _count_part(
    view: View, run: Run, part: Part, s: int, targets: Keys, counts: Keys, across: bool, plain: bool
) -> None:
    total = v.splat(0, counts, LANES)
    for j in range((part[1] - part[0] + LANES - 1) // LANES):
        i = part[0] + j * LANES
        if plain or len(targets):
            _, hits = _equal(view, run, i, _each(targets, s, i, across), plain)
        else:
            at = run[0] + i * item_size(view.values)
            raw, wanted = load_filtered(view, at, run[1] + i, part[1] - i)
            nans = is_nan(view.values, lanes_of(view, raw))
            hits = v.convert(v.from_bitmask(wanted, total) & ~nans, total)
        total -= hits
        if across:
            store(counts, s + i, load(counts, s + i, LANES) - hits)
    if not across and part[1] > part[0]:
        put(counts, s, get(counts, s) + v.total(total))


@Kernel
def count(view: View, steps: Steps, nan: bool, targets: Keys, counts: Keys, stride: int) -> None:
    """Count the values that equal each row of `targets` into the same row of `counts`.

    A row has `stride` entries. Without targets, count the values that are neither masked nor NaN.
    """
    (outer, middle, inner), plain = view.values.shape, _plain_part(view, nan or not len(targets))
    rows, across = len(counts) // stride, steps.inner != 0
    for o in range(outer):
        for m in range(middle):
            run = _start(view, o, m, steps)
            for start in range(0, inner, STRETCH):
                stop = min(start + STRETCH, inner)
                cut = max(start, min(stop, plain))
                for row in range(rows):
                    s = run[2] + row * stride
                    if across:
                        _count_part(view, run, (start, cut), s, targets, counts, True, True)
                    else:
                        _count_part(view, run, (start, cut), s, targets, counts, False, True)
                    _count_part(view, run, (cut, stop), s, targets, counts, across, False)


@inline
def _share(
    view: View, run: Run, i: int, s: int, targets: Keys, shares: Keys, across: bool, plain: bool
) -> Vec:
    raw, hits = _equal(view, run, i, _each(targets, s, i, across), plain)
    share = v.as_float(hits & _each(shares, s, i, across))
    if view.absolute:
        x = v.as_float(float_bits(view.values, raw))
        return v.where(x < 0, share * -1, v.where(x == 0, 0, share))
    return share


@inline
def _share_part(
    view: View,
    run: Run,
    part: Part,
    s: int,
    targets: Keys,
    shares: Keys,
    out: Keys,
    to: int,
    across: bool,
) -> None:
    for j in range((part[1] - part[0]) // LANES):
        i = part[0] + j * LANES
        total = _share(view, run, i, s, targets, shares, across, True)
        if s > run[2]:  # An earlier target has written here.
            total += v.as_float(load(out, to + i, LANES))
        store(out, to + i, total)


@Kernel
def share_out(
    view: View,
    steps: Steps,
    nan: bool,
    targets: Keys,
    shares: Keys,
    stride: int,
    out: Keys,
    strides: Ints,
) -> None:
    """Write each value's gradient: the sum of the `shares` of the targets that it equals.

    `shares` and `out` hold the bits of floats. `strides` are those of `out` on the first two axes.
    """
    (outer, middle, inner), plain = view.values.shape, _plain_part(view, nan)
    rows, across = len(targets) // stride, steps.inner != 0
    for o in range(outer):
        for m in range(middle):
            run, to = _start(view, o, m, steps), o * strides[0] + m * strides[1]
            for start in range(0, plain, STRETCH):
                part = start, min(start + STRETCH, plain)
                for row in range(rows):
                    s = run[2] + row * stride
                    if across:
                        _share_part(view, run, part, s, targets, shares, out, to, True)
                    else:
                        _share_part(view, run, part, s, targets, shares, out, to, False)
            for i in range(plain if rows else 0, inner, LANES):
                total = v.as_float(v.splat(0, out, LANES))
                for row in range(rows):
                    s = run[2] + row * stride
                    total += _share(view, run, i, s, targets, shares, across, False)
                if inner - i >= LANES:
                    store(out, to + i, total)
                else:
                    for j in range(inner - i):
                        put(out, to + i + j, v.lane(v.as_signed(total), j))
