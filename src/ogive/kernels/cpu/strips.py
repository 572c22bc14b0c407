"""Loading short slices as "strips", for the sorting networks.

A strip holds the keys of LANES slices as consecutive vectors: vector i has element i of each slice.
"""

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import load, load_some, prefetch, store
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import Keys, Values
from ogive.kernels.cpu.loading import View, item_size, keys_of, largest, load_filtered

NAN = 1 << 16
"""A lane's counter holds its number of usable values, plus this for each NaN."""
_AHEAD = 8192
"""How many bytes of rows are prefetched ahead."""


@inline
def _keys_and_nan(view: View, raw: Vec) -> tuple[Vec, Vec]:
    """Return the keys, with the largest for NaN, and which lanes are NaN."""
    x, sizes = keys_of(view, raw)
    nan = sizes > largest(view.values)
    return v.where(nan, ~(-1 << v.width(x) - 1), x), nan


@inline
def _deposit(view: View, raw: Vec, wanted: int, keys: Keys, to: int, seen: Keys, c: int) -> None:
    x, nan = _keys_and_nan(view, raw)
    top, tally = ~(-1 << v.width(x) - 1), v.where(nan, NAN, v.splat(1, x, LANES))
    if wanted != 255:
        chosen = v.from_bitmask(wanted, x)
        x, tally = v.where(chosen, x, top), v.where(chosen, tally, 0)
    store(keys, to, x)
    store(seen, c, load(seen, c, LANES) + tally)


@Kernel
def load_strips(view: View, k: int, width: int, stride: int, keys: Keys, seen: Keys) -> None:
    """Load `width` adjacent slices from `k` on into strips `stride` apart, and count them in
    `seen`.

    NaN and masked values become the largest key, so that they sort last.
    """
    values, mask, size = view.values, view.mask, item_size(view.values)
    outer, _, inner = values.shape
    whole = 0 if view.filtered else width // LANES
    ahead = max(1, 2048 // (width * size)) * values.strides[2]
    for o in range(outer):
        for i in range(inner):
            at = o * values.strides[0] + i * values.strides[2] + k * size
            mask_at, to = o * mask.strides[0] + i * mask.strides[2] + k, (o * inner + i) * LANES
            for strip in range(whole):
                prefetch(values, at + strip * LANES * size + ahead)
                raw = load(values, at + strip * LANES * size, LANES)
                _deposit(view, raw, 255, keys, strip * stride + to, seen, strip * LANES)
            for c in range(whole * LANES, width, LANES):
                raw, wanted = load_filtered(view, at + c * size, mask_at + c, width - c)
                _deposit(view, raw, wanted, keys, c // LANES * stride + to, seen, c)


@inline
def _before(values: Values, at: int, end: int) -> Vec:
    """Load a vector, without touching the bytes from `end` on."""
    if at + LANES * item_size(values) <= end:
        return load(values, at, LANES)
    return load_some(values, min(at, end), LANES, max(end - at, 0) // item_size(values))


@Kernel
def load_rows(view: View, k: int, width: int, stride: int, keys: Keys, seen: Keys) -> None:
    """Like `load_strips`, for unfiltered slices that are each one run, at ascending addresses."""
    values, size = view.values, item_size(view.values)
    step, (_, kept, inner) = values.strides[1], values.shape
    run = inner * size
    end, ahead = (kept - 1) * step + run, max(_AHEAD // run & -LANES, LANES) * step
    inverse = (1 << 32) // run + 1  # Multiplying by this divides by `run`.
    for c in range(0, width, LANES):
        first, nans = (k + c) * step, v.splat(0, keys, LANES)
        for i in range(0, inner, LANES):
            # A later strip is prefetched row by row, which is twice as fast as in the order of the
            # loads. `byte` counts its bytes without the gaps between the rows.
            for byte in range(i * LANES * size, min(i + LANES, inner) * LANES * size, 64):
                prefetch(values, first + ahead + byte + (byte * inverse >> 32) * (step - run))
            at = first + i * size
            columns = v.transpose((
                _before(values, at, end),
                _before(values, at + step, end),
                _before(values, at + 2 * step, end),
                _before(values, at + 3 * step, end),
                _before(values, at + 4 * step, end),
                _before(values, at + 5 * step, end),
                _before(values, at + 6 * step, end),
                _before(values, at + 7 * step, end),
            ))  # fmt: skip
            for j in range(LANES):
                if i + j < inner:
                    x, nan = _keys_and_nan(view, columns[j])
                    store(keys, c // LANES * stride + (i + j) * LANES, x)
                    nans -= v.convert(nan, x)
        store(seen, c, nans * (NAN - 1) + inner)
