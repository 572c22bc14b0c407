"""Where a warp reads: the source position of each output pixel, and the pixels around it.

Axes are in the order x, y, z. Positions are measured from the corner of the first pixel, so pixel i
covers i up to i + 1. Every index is clamped last of all, in a way that turns NaN into 0, so that no
position can lead outside the image.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ogive.core.dtypes import FLOAT32, INT32, DType
from ogive.kernels.compiler.values import Value, clamp, fma, intrinsic, maximum, minimum, where
from ogive.kernels.emit.elementary import FUNCTIONS

LANES = 8
FILLING = ("constant", "cutoff", "masked")
"""The borders that have a fill value."""
Row: TypeAlias = Callable[[Value], list[Value]]
"""Takes a vector of column indices, and gives their source positions along each axis."""


@dataclass
class Line:
    """The positions `start + x * step` along each axis, to which a matrix takes a row."""

    steps: list[Value]
    starts: list[Value]

    @staticmethod
    def of(numbers: Sequence[Value], row: Sequence[Value], real: DType) -> "Line":
        """Multiply a matrix by the centre of a row's first pixel, and only then round to `real`."""
        line = Line([], [])
        for at in range(0, len(numbers), len(row) + 2):
            step, *factors, shift = numbers[at : at + len(row) + 2]
            start = shift + step * 0.5
            for factor, index in zip(factors, row, strict=True):
                start = fma(factor, index + 0.5, start)
            line.steps.append(step.to(real))
            line.starts.append(start.to(real))
        return line

    def __call__(self, x: Value) -> list[Value]:
        return [fma(x, step, start) for step, start in zip(self.steps, self.starts, strict=True)]


def _perspective(numbers: Sequence[Value], row: Sequence[Value], real: DType) -> Row:
    line = Line.of(numbers, row, real)

    def positions(x: Value) -> list[Value]:
        across, down, divisor = line(x)
        return [across / divisor, down / divisor]

    return positions


def _grid(numbers: Sequence[Value], row: Sequence[Value], real: DType) -> Row:
    left, top, *axes = (number.to(real) for number in numbers)
    y = row[0].to(real) + top

    def positions(x: Value) -> list[Value]:
        # Each step rounds as torch's does, since that decides the ties between two pixels.
        return [((x + left) * a + y * b + c + 1) * half for a, b, c, half in (axes[:4], axes[4:])]

    return positions


def _water(numbers: Sequence[Value], row: Sequence[Value], real: DType) -> Row:
    y = row[0].to(real)

    def wave(name: str, index: Value, own: Sequence[Value]) -> Value:
        amplitude, frequency, phase, shift = (number.to(real) for number in own)
        angle = (index * frequency + phase).to(FLOAT32)
        return FUNCTIONS[name](angle).to(real) * amplitude + shift

    across = wave("sin", y.spread(LANES), numbers[:4])
    return lambda x: [x + across, y + wave("cos", x, numbers[4:])]


def _sphere(numbers: Sequence[Value], row: Sequence[Value], real: DType) -> Row:
    middle_x, middle_y, slope, base = (number.to(real) for number in numbers)
    down = row[0].to(real) + 0.5 - middle_y

    def positions(x: Value) -> list[Value]:
        across = x + 0.5 - middle_x
        scale = intrinsic("sqrt", across * across + down * down) * slope + base
        return [middle_x + scale * across, middle_y + scale * down]

    return positions


MAPPINGS: dict[str, Callable[[Sequence[Value], Sequence[Value], DType], Row]] = {
    "affine": Line.of,
    "perspective": _perspective,
    "grid": _grid,
    "water": _water,
    "sphere": _sphere,
}
"""Each takes a sample's parameters and a row's y and z, all as float64, and the dtype of positions.

`ogive.kernels.stages.warping.Warp` lists the parameters.
"""


class Taps(NamedTuple):
    """The source pixels of a vector of outputs, along one axis."""

    cells: list[Value]
    """The index of each tap."""
    weights: list[Value]
    """None for one tap, the second's weight for two, and each one's for four."""
    coverage: Value
    """The share of the weight that lies inside the image."""


class Extent(NamedTuple):
    """The length of a source's axis, and bounds that are computed from it outside the loops."""

    length: Value
    last: Value
    last_pair: Value
    """The index of the first of the last two pixels."""

    @staticmethod
    def of(length: Value, real: DType) -> "Extent":
        numbers = length, length - 1, maximum(length - 2, 0)
        return Extent(*(number.to(real).spread(LANES) for number in numbers))


def _folded(index: Value, extent: Extent, border: str) -> Value:
    """Bring an index into the image by the rule `border`. Only "wrap" needs it to be whole."""
    if border in ("reflect", "reflect_101", "wrap"):
        length = extent.length
        periods = {"wrap": length, "reflect": length * 2, "reflect_101": extent.last * 2}
        period, edge = maximum(periods[border], 1), 0.5 * (border == "reflect")
        phase = index + edge - intrinsic("floor", (index + edge) / period) * period
        index = phase if border == "wrap" else minimum(phase, period - phase) - edge
    return clamp(index, 0, extent.last)


def _cubic_weights(t: Value, a: float) -> list[Value]:
    """Return the weights of Keys' cubic with parameter `a`, at `t` past the second tap."""
    s = 1 - t
    near = [fma(fma(d, a + 2, -a - 3), d * d, 1) for d in (t, s)]
    return [t * s * s * a, *near, s * t * t * a]


def taps_at(position: Value, extent: Extent, interpolation: str, border: str) -> Taps:
    """Return the taps along an axis whose `extent` has the dtype of `position`."""
    if interpolation == "nn":
        index = intrinsic("floor", position)
    else:
        index = position - 0.5
        index = intrinsic("rint", index) if interpolation == "nn_even" else index
    inside = _folded(index, extent, border)
    coverage = maximum(1 - abs(index - inside), 0)
    if border == "cutoff":
        coverage = where((position >= 0) & (position < extent.length), position.like(1), 0)
    if interpolation in ("nn", "nn_even"):
        return Taps([inside.to(INT32)], [], coverage)
    if interpolation == "linear" and border != "wrap":
        # The taps stay neighbours at the last pixel too, where the second takes all the weight.
        first = minimum(inside, extent.last_pair).to(INT32)
        return Taps([first, first + 1], [inside - first.to(inside.dtype)], coverage)
    whole = intrinsic("floor", index)
    fraction = maximum(index - whole, 0)
    indices = [whole + i for i in ((0, 1) if interpolation == "linear" else (-1, 0, 1, 2))]
    cells = [_folded(each, extent, border) for each in indices]
    slope = -1.0 if interpolation == "sharp_cubic" else -0.75
    weights = [fraction] if interpolation == "linear" else _cubic_weights(fraction, slope)
    if border == "constant":
        lost = [where(i.eq(c), 0, w) for i, c, w in zip(indices, cells, weights, strict=True)]
        weights = [weight - part for weight, part in zip(weights, lost, strict=True)]
        coverage = where(abs(index - inside) < 2, 1 - sum(lost[1:], lost[0]), 0)
    return Taps([cell.to(INT32) for cell in cells], weights, coverage)
