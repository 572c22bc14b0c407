"""The operators that displace pixels by a fixed formula: `water` and `sphere`."""

from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, Numbers, PerSample
from ogive.fn._operands import per_channel
from ogive.fn._warp import flat_image
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.warping import warped, warped_axes
from ogive.kernels.stages.warping import Warp


@operator()
def water(
    data: Data,
    /,
    *,
    ampl_x: float = 10.0,
    ampl_y: float = 10.0,
    freq_x: float = 0.049087,
    freq_y: float = 0.049087,
    phase_x: float = 0.0,
    phase_y: float = 0.0,
    mask: PerSample = 1,
    interp_type: str = "nn",
    fill_value: Numbers = 0.0,
) -> Data:
    """Ripple an image, as if it were seen through water.

    The pixel in column x and row y is the input at `x + ampl_x * sin(freq_x * y + phase_x)` and
    `y + ampl_y * cos(freq_y * x + phase_y)`, measured from the corner of the first pixel.

    Args:
        data: The image or sequence.
        ampl_x: How far rows move sideways, in pixels.
        ampl_y: How far columns move up and down, in pixels.
        freq_x: The frequency of the sideways wave, in radians per row.
        freq_y: The frequency of the vertical wave, in radians per column.
        phase_x: The phase of the sideways wave, in radians.
        phase_y: The phase of the vertical wave, in radians.
        mask: 0 leaves a sample as it is.
        interp_type: "nn" or "linear".
        fill_value: The value outside the input, for each channel or for all.

    Examples:
        >>> water(np.array([[1, 2], [3, 4]], np.uint8), ampl_x=0, ampl_y=1, freq_y=0).tolist()
        [[3, 4], [0, 0]]
    """
    numbers = {"ampl_x": ampl_x, "freq_x": freq_x, "phase_x": phase_x}
    numbers |= {"ampl_y": ampl_y, "freq_y": freq_y, "phase_y": phase_y}
    waves = [read.number(name, value) for name, value in numbers.items()]
    interpolation = read.choice("interp_type", interp_type, ("nn", "linear"))
    applied, x = read.each("mask", mask) != 0, flat_image(data)
    parameters = np.where(applied[:, None], [*waves[:3], 0, *waves[3:], 0], [0, 0, 0, 0.5] * 2)
    return _displaced(x, "water", parameters, interpolation, fill_value)


@operator()
def sphere(
    data: Data, /, *, mask: PerSample = 1, interp_type: str = "nn", fill_value: Numbers = 0.0
) -> Data:
    """Bulge an image, as if it were wrapped around a ball.

    A pixel at distance r from the centre is the input at distance `r * r / radius` in the same
    direction. The radius is half of the longer side, rounded down.

    Args:
        data: The image or sequence.
        mask: 0 leaves a sample as it is.
        interp_type: "nn" or "linear".
        fill_value: The value outside the input, for each channel or for all.

    Examples:
        >>> sphere(np.tile(np.arange(8, dtype=np.uint8), (2, 1)))[1].tolist()
        [0, 2, 3, 3, 4, 4, 5, 7]
    """
    interpolation = read.choice("interp_type", interp_type, ("nn", "linear"))
    applied, x = read.each("mask", mask) != 0, flat_image(data)
    parameters = np.empty((len(x.shapes), 4))
    parameters[:, :2] = middle = x.shapes[:, warped_axes(x)][:, ::-1] / 2
    parameters[:, 2], parameters[:, 3] = applied / (middle.max(axis=1, initial=1) // 1), ~applied
    return _displaced(x, "sphere", parameters, interpolation, fill_value)


def _displaced(x: Lazy, mapping: str, parameters: Array, interpolation: str, value: Any) -> Lazy:
    fill = per_channel(x, "fill_value", value, finite=False)[1]
    return warped(x, Warp(mapping, parameters, interpolation, "constant", fill))
