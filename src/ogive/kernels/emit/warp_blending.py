"""The arithmetic of a warp between loading pixels and storing them."""

import numpy as np

from ogive.core.dtypes import INT32
from ogive.kernels.compiler.conversions import convert
from ogive.kernels.compiler.values import Value, fma, where
from ogive.kernels.emit.warp_pixels import Loader, Tap, Warping


def _between(a: Value, b: Value, t: Value, finite: bool) -> Value:
    """Return the value a share `t` of the way from `a` to `b`. It is exact at both ends."""
    mixed = fma(b, t, fma(-a, t, a))
    # A NaN or an infinity must not spread through a weight of zero.
    return mixed if finite else where(t.eq(0), a, where(t.eq(1), b, mixed))


def blended(
    kind: Warping, loader: Loader, weights: list[list[Value]], tap: Tap = ()
) -> list[Value]:
    """Blend along the axes that have `weights`, at the given `tap` of the later ones."""
    if not weights:
        return loader(tap)
    *earlier, own = weights
    if not own:
        return blended(kind, loader, earlier, (0, *tap))

    def part(index: int) -> list[Value]:
        return [convert(x, kind.work) for x in blended(kind, loader, earlier, (index, *tap))]

    finite = kind.source.kind != "f"
    if len(own) == 1:
        return [_between(a, b, own[0], finite) for a, b in zip(part(0), part(1), strict=True)]
    totals: list[Value] = []
    for index, weight in enumerate(own):
        values = [x if finite else where(weight.eq(0), 0, x) for x in part(index)]
        totals = [fma(x, weight, totals[c]) if index else x * weight for c, x in enumerate(values)]
    return totals


def with_fill(kind: Warping, value: Value, fill: Value, coverage: Value) -> Value:
    """Give the fill value the weight of the taps that lie outside the image."""
    fill = convert(fill, kind.work)
    if kind.border == "masked":
        value = value * coverage
    if kind.interpolation == "linear":
        return _between(fill, value, coverage, "f" not in (kind.source.kind, kind.output.kind))
    return where(coverage.eq(1), value, fma(fill, 1 - coverage, where(coverage.eq(0), 0, value)))


def as_output(kind: Warping, value: Value) -> Value:
    if kind.source is kind.output and kind.interpolation.startswith("nn"):
        return value
    small = kind.source is kind.output and kind.output.kind == "u" and kind.output.itemsize < 4
    if small and kind.interpolation == "linear" and value.dtype is kind.work:
        # A linear blend lies between its pixels, so it needs rounding but no saturation.
        half = float(np.nextafter(np.float32(0.5), np.float32(0)))
        return (value + half).to(INT32).to(kind.output)
    return convert(value, kind.output)
