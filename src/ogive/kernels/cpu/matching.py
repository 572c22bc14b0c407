"""Finding the elements that equal an order statistic: the first, their number, their gradient.

These kernels take any three axes, the last adjacent. An element's slice is the sum of its
indices times `steps`, and its position in that slice likewise by `places`. A slice's targets are
lanes as `lanes_of` gives them; the two zeros are equal, and so are all NaNs.
"""

from typing import NamedTuple

from ogive.kernels.cpu import simd as v
from ogive.kernels.cpu.jit import Ints, Kernel, Keys, inline
from ogive.kernels.cpu.lanes import float_bits, is_nan, lanes_of
from ogive.kernels.cpu.loading import AHEAD, View, is_float, item_size, load_filtered
from ogive.kernels.cpu.memory import get, load, prefetch, put, store
from ogive.kernels.cpu.simd import LANES, Vec

STRETCH = 1024
"""How many values meet each target in turn; they stay in the nearest cache."""


class Steps(NamedTuple):
    outer: int
    middle: int
    inner: int


@inline
def _start(view: View, o: int, m: int, steps: Steps) -> tuple[int, int, int]:
    """Return where a run starts in the values, in the mask and among the slices."""
    values, mask = view.values, view.mask
    at = o * values.strides[0] + m * values.strides[1]
    return at, o * mask.strides[0] + m * mask.strides[1], o * steps.outer + m * steps.middle


@inline
def _each(array: Keys, s: int, across: int) -> Vec:
    """Return the entries of the slices of a vector's lanes. `array` has LANES to spare."""
    return load(array, s, LANES) if across else v.splat(get(array, s), array, LANES)


@inline
def _equal(view: View, at: int, mask_at: int, i: int, live: int, target: Vec) -> tuple[Vec, int]:
    """Return the raw lanes from value `i` of a run on, and a bit for each that matches."""
    prefetch(view.values, at + i * item_size(view.values) + AHEAD)
    raw, wanted = load_filtered(view, at + i * item_size(view.values), mask_at + i, live)
    x = lanes_of(view, raw)
    if not is_float(view.values):
        return raw, wanted & v.bitmask(x == target)
    both_nan = is_nan(view.values, x) & is_nan(view.values, target)
    return raw, wanted & v.bitmask((v.as_float(x) == v.as_float(target)) | both_nan)


@Kernel
def find(view: View, steps: Steps, places: Steps, targets: Keys, found: Keys) -> None:
    """Lower each slice's entry of `found` to the first position that holds its target."""
    outer, middle, inner = view.values.shape
    for o in range(outer):
        for m in range(middle):
            at, mask_at, s = _start(view, o, m, steps)
            place = o * places.outer + m * places.middle
            if steps.inner:
                for i in range(0, inner, LANES):
                    _, hits = _equal(view, at, mask_at, i, inner - i, load(targets, s + i, LANES))
                    old = load(found, s + i, LANES)
                    new = v.where(v.from_bitmask(hits, old), v.minimum(old, place), old)
                    store(found, s + i, new)
                continue
            target = _each(targets, s, 0)
            for i in range(0, inner, 64):
                hits = 0
                for j in range(0, min(64, inner - i), LANES):
                    hits |= _equal(view, at, mask_at, i + j, inner - i - j, target)[1] << j
                if hits:
                    put(found, s, min(get(found, s), place + i + v.first_bit(hits)))
                    break


@Kernel
def count(view: View, steps: Steps, targets: Keys, counts: Keys, stride: int) -> None:
    """Add to each row of `counts`, `stride` long, the values that equal that row of `targets`.

    With no targets, count the values that are neither left out nor NaN.
    """
    outer, middle, inner = view.values.shape
    for o in range(outer):
        for m in range(middle):
            at, mask_at, s = _start(view, o, m, steps)
            for start in range(0, inner, STRETCH):
                for row in range(0, len(counts), stride):
                    total = 0
                    for i in range(start, min(start + STRETCH, inner), LANES):
                        t = row + s + i * steps.inner
                        if len(targets):
                            target = _each(targets, t, steps.inner)
                            _, hits = _equal(view, at, mask_at, i, inner - i, target)
                        else:
                            here = at + i * item_size(view.values)
                            raw, hits = load_filtered(view, here, mask_at + i, inner - i)
                            hits &= ~v.bitmask(is_nan(view.values, lanes_of(view, raw)))
                        total += v.popcount(hits)
                        if steps.inner:
                            old = load(counts, t, LANES)
                            store(counts, t, old - v.convert(v.from_bitmask(hits, old), old))
                    if not steps.inner:
                        put(counts, row + s, get(counts, row + s) + total)


@Kernel
def share_out(
    view: View, steps: Steps, targets: Keys, shares: Keys, stride: int, out: Keys, strides: Ints
) -> None:
    """Write for each value the sum of the `shares` of the targets that it equals.

    `shares` and `out` hold floats' bits. `strides` leads through `out` along the first two axes.
    """
    outer, middle, inner = view.values.shape
    for o in range(outer):
        for m in range(middle):
            at, mask_at, s = _start(view, o, m, steps)
            to = o * strides[0] + m * strides[1]
            for i in range(0, inner, LANES):
                total, t = v.as_float(v.splat(0, out, LANES)), s + i * steps.inner
                while t < len(targets):
                    target = _each(targets, t, steps.inner)
                    raw, hits = _equal(view, at, mask_at, i, inner - i, target)
                    share = v.as_float(_each(shares, t, steps.inner))
                    if view.absolute:
                        x = v.as_float(float_bits(view.values, raw))
                        share = v.where(x < 0, share * -1, v.where(x == 0, 0, share))
                    total += v.where(v.from_bitmask(hits, target), share, 0)
                    t += stride
                if inner - i >= LANES:
                    store(out, to + i, total)
                else:
                    for j in range(inner - i):
                        put(out, to + i + j, v.lane(v.as_signed(total), j))
