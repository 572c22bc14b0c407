"""Where a warp reads. `kernels/emit/warp_taps.py` explains the same formulas for the CPU."""

import triton
import triton.language as tl

from ogive.kernels.gpu.operators.numbers import divided, root, stored


@triton.jit
def _linear_form(
    numbers: tl.tensor, x: tl.tensor, y: tl.tensor, z: tl.tensor, rank: tl.constexpr
) -> tl.tensor:
    """Multiply a row of a matrix by the pixel's centre. The last step is in the dtype of `x`."""
    step = tl.load(numbers)
    start = tl.load(numbers + rank) + step * 0.5 + tl.load(numbers + 1) * (y.to(tl.float64) + 0.5)
    if rank == 3:
        start += tl.load(numbers + 2) * (z.to(tl.float64) + 0.5)
    x, start = tl.broadcast(x, start.to(x.dtype))
    return tl.fma(x, step.to(x.dtype), start)


@triton.jit
def _wave(numbers: tl.tensor, index: tl.tensor, cosine: tl.constexpr) -> tl.tensor:
    real: tl.constexpr = index.dtype
    angle = index * tl.load(numbers + 1).to(real) + tl.load(numbers + 2).to(real)
    angle = angle.to(tl.float32).to(tl.float64)
    height = (tl.cos(angle) if cosine else tl.sin(angle)).to(tl.float32).to(real)
    return height * tl.load(numbers).to(real) + tl.load(numbers + 3).to(real)


@triton.jit
def positions_of(
    numbers: tl.tensor, x: tl.tensor, y: tl.tensor, z: tl.tensor, kind: tl.constexpr
) -> tl.tensor:
    """Return the source positions of a tile along each axis. `numbers` points to the parameters."""
    name: tl.constexpr = kind.real
    real: tl.constexpr = stored(name)
    rank: tl.constexpr = kind.rank
    x = x.to(real)
    positions: tl.tensor = ()
    if kind.mapping == "water":
        y = y.to(real)
        positions = (x + _wave(numbers, y, False), y + _wave(numbers + 4, x, True))
    elif kind.mapping == "grid":
        across, down = x + tl.load(numbers).to(real), y.to(real) + tl.load(numbers + 1).to(real)
        for axis in tl.static_range(2):
            own = numbers + 2 + 4 * axis
            grid = across * tl.load(own).to(real) + down * tl.load(own + 1).to(real)
            positions += ((grid + tl.load(own + 2).to(real) + 1) * tl.load(own + 3).to(real),)
    elif kind.mapping == "sphere":
        middle_x, middle_y = tl.load(numbers).to(real), tl.load(numbers + 1).to(real)
        slope, base = tl.load(numbers + 2).to(real), tl.load(numbers + 3).to(real)
        across, down = x + 0.5 - middle_x, y.to(real) + 0.5 - middle_y
        scale = root(across * across + down * down) * slope + base
        positions = (middle_x + scale * across, middle_y + scale * down)
    else:
        for axis in tl.static_range(rank):
            position = _linear_form(numbers + axis * (rank + 1), x, y, z, rank)
            if kind.mapping == "perspective":
                position = divided(position, _linear_form(numbers + 6, x, y, z, rank))
            positions += (position,)
    return positions


@triton.jit
def _at_least(x: tl.tensor, least: tl.constexpr) -> tl.tensor:
    """Return the greater, and `least` for NaN."""
    return tl.where(x > least, x, least)


@triton.jit
def _folded(index: tl.tensor, extent: tl.tensor, border: tl.constexpr) -> tl.tensor:
    if border == "wrap":
        index -= tl.floor(divided(index, extent)) * extent
    elif border == "reflect" or border == "reflect_101":
        edge: tl.constexpr = 0.5 if border == "reflect" else 0.0
        period = extent * 2 if border == "reflect" else _at_least(extent * 2 - 2, 1)
        phase = index + edge - tl.floor(divided(index + edge, period)) * period
        index = tl.where(phase < period - phase, phase, period - phase) - edge
    return tl.minimum(_at_least(index, 0), extent - 1)


@triton.jit
def _to_even(index: tl.tensor) -> tl.tensor:
    """Round to the nearest whole number, with ties to the even one."""
    whole = tl.floor(index)
    odd = tl.floor(whole * 0.5) * 2 != whole
    return tl.where((index - whole > 0.5) | ((index - whole == 0.5) & odd), whole + 1, whole)


@triton.jit
def _cubic_weights(t: tl.tensor, a: tl.constexpr) -> tl.tensor:
    s = 1 - t
    second, third = (t * (a + 2) - (a + 3)) * (t * t) + 1, (s * (a + 2) - (a + 3)) * (s * s) + 1
    return t * s * s * a, second, third, s * t * t * a


@triton.jit
def taps_at(
    position: tl.tensor, extent: tl.tensor, stride: tl.tensor, kind: tl.constexpr
) -> tl.tensor:
    """Return the offsets and the weights of the taps along an axis, and their coverage."""
    name: tl.constexpr = kind.work
    work: tl.constexpr = stored(name)
    border: tl.constexpr = kind.border
    extent = extent.to(position.dtype)
    index = tl.floor(position) if kind.interpolation == "nn" else position - 0.5
    if kind.interpolation == "nn_even":
        index = _to_even(index)
    inside = _folded(index, extent, border)
    coverage = _at_least(1 - tl.abs(index - inside), 0)
    whole = tl.floor(index)
    fraction = _at_least(index - whole, 0)
    cells: tl.tensor = ()
    weights: tl.tensor = ()
    if kind.interpolation == "cubic" or kind.interpolation == "sharp_cubic":
        shares = _cubic_weights(fraction, -0.75 if kind.interpolation == "cubic" else -1.0)
        lost = tl.zeros_like(index)
        for i in tl.static_range(4):
            cell, weight = _folded(whole + (i - 1), extent, border), shares[i]
            if border == "constant":
                lost += tl.where(cell == whole + (i - 1), 0, weight)
                weight = tl.where(cell == whole + (i - 1), weight, 0)
            cells += (cell,)
            weights += (weight,)
        coverage = tl.where(tl.abs(index - inside) < 2, 1 - lost, 0)
    elif kind.interpolation != "linear":
        cells, weights = (inside,), (fraction,)
    elif border == "wrap":
        cells = (_folded(whole, extent, border), _folded(whole + 1, extent, border))
        weights = (fraction,)
    else:
        first = tl.floor(tl.minimum(inside, _at_least(extent - 2, 0)))
        cells, weights = (first, first + 1), (inside - first,)
    if border == "cutoff":
        coverage = tl.where((position >= 0) & (position < extent), 1.0, 0.0)
    return (
        [x.to(tl.int64) * stride for x in cells],
        [x.to(work) for x in weights],
        coverage.to(work),
    )
