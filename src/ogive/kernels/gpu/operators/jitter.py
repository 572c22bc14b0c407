"""The "jitter" operations on a GPU, with the arithmetic of `emit.jitter`."""

import triton
import triton.language as tl

from ogive.kernels.emit import jitter as host
from ogive.kernels.gpu.operators.numbers import divided, like

_BRIGHTNESS, _CONTRAST = tl.constexpr(host.BRIGHTNESS), tl.constexpr(host.CONTRAST)
_SATURATION, _STEP_BITS = tl.constexpr(host.SATURATION), tl.constexpr(host.STEP_BITS)
_STEP_MASK = tl.constexpr((1 << host.STEP_BITS) - 1)
_TENSOR_LEVELS = tl.constexpr(host.TENSOR_LEVELS)


@triton.constexpr_function
def _luma(pillow: bool, at: int) -> float:
    return (host.PILLOW_LUMA if pillow else host.TENSOR_LUMA)[at]


@triton.jit
def jitter(operands: tl.tensor, pillow: tl.constexpr, channels: tl.constexpr) -> tl.tensor:
    """Adjust the tiles of images with 1 or 3 `channels`. Each operand has a tile per channel."""
    given, means = operands[0], operands[2]
    tiles: tl.tensor = ()
    if channels == 3:
        tiles = _adjusted(given[0], given[1], given[2], means[0], operands, pillow)
    else:  # The compiler drops the two channels that are not used.
        for c in tl.static_range(len(given)):
            tiles += (_adjusted(given[c], given[c], given[c], means[c], operands, pillow)[0],)
    return tiles


@triton.jit
def _adjusted(
    r: tl.tensor,
    g: tl.tensor,
    b: tl.tensor,
    mean: tl.tensor,
    operands: tl.tensor,
    pillow: tl.constexpr,
) -> tl.tensor:
    dtype: tl.constexpr = r.dtype
    whole: tl.constexpr = dtype == tl.uint8
    steps = operands[1][0]
    # A variable keeps its shape in a loop, and a tile may come with fewer rows than the means have.
    r, _ = tl.broadcast(r.to(mean.dtype), mean)
    g, _ = tl.broadcast(g.to(mean.dtype), mean)
    b, _ = tl.broadcast(b.to(mean.dtype), mean)
    while steps != 0:
        step = steps & _STEP_MASK
        steps = steps >> _STEP_BITS
        if step == _BRIGHTNESS:
            r, g, b = _blended(r, g, b, like(r, 0), operands[4][0], operands[5][0], pillow, whole)
        elif step == _CONTRAST:
            r, g, b = _blended(r, g, b, mean, operands[6][0], operands[7][0], pillow, whole)
        elif step == _SATURATION:
            grey = tl.fma(r, like(r, _luma(pillow, 0)), like(r, _luma(pillow, 3)))
            grey = tl.fma(g, like(r, _luma(pillow, 1)), grey)
            grey = tl.fma(b, like(r, _luma(pillow, 2)), grey)
            if whole:
                grey = tl.floor(grey)
            r, g, b = _blended(r, g, b, grey, operands[8][0], operands[9][0], pillow, whole)
        else:
            r, g, b = _turned(r, g, b, operands[3][0], pillow, whole)
    return r.to(dtype), g.to(dtype), b.to(dtype)


@triton.jit
def _limited(x: tl.tensor, whole: tl.constexpr) -> tl.tensor:
    white = like(x, 255 if whole else 1)
    x = tl.where(x < 0, like(x, 0), tl.where(x > white, white, x))
    if whole:
        x = tl.floor(x)
    return x


@triton.jit
def _blended(
    r: tl.tensor,
    g: tl.tensor,
    b: tl.tensor,
    other: tl.tensor,
    factor: tl.tensor,
    rest: tl.tensor,
    pillow: tl.constexpr,
    whole: tl.constexpr,
) -> tl.tensor:
    pixels = r, g, b
    results: tl.tensor = ()
    for c in tl.static_range(3):
        if pillow:
            x = (pixels[c] - other) * factor + other
        else:
            x = tl.fma(other, rest, pixels[c] * factor)
        results += (_limited(x, whole),)
    return results


@triton.jit
def _turned(
    r: tl.tensor,
    g: tl.tensor,
    b: tl.tensor,
    shift: tl.tensor,
    pillow: tl.constexpr,
    whole: tl.constexpr,
) -> tl.tensor:
    high = tl.maximum(tl.maximum(r, g), b)
    chroma = high - tl.minimum(tl.minimum(r, g), b)
    primary = tl.where(r == high, like(r, 0), tl.where(g == high, like(r, 2), like(r, 4)))
    difference = tl.where(r == high, g - b, tl.where(g == high, b - r, r - g))
    if pillow:
        side = tl.where(difference < 0, like(r, -1), like(r, 1))
        sixths = (primary + side) - divided(side * chroma - difference, tl.maximum(chroma, 1.0))
        # The product and the sum must be rounded to float32 only once.
        turns = sixths.to(tl.float64) * tl.full((), 1 / 6, tl.float64) + (sixths < 0).to(tl.float64)
        hue = tl.floor(turns.to(tl.float32) * 255) + shift
        hue = tl.where(hue > 255, hue - 256, hue) * (6 / 255)
        saturation = tl.floor(divided(chroma * 255, tl.maximum(high, 1.0)))
        high, chroma = high + 0.5, saturation * (high * (1 / 255))
    else:
        sixths = divided(difference, tl.maximum(chroma, like(r, 1e-30))) + primary
        turns = tl.fma(sixths, like(r, 1 / 6), shift)
        hue = (turns - tl.floor(turns)) * 6
    lacks = 2 - tl.abs(hue - 3), tl.abs(hue - 2) - 1, tl.abs(hue - 4) - 1
    results: tl.tensor = ()
    for c in tl.static_range(3):
        x = tl.fma(_limited(lacks[c], False), -chroma, high)
        if whole and not pillow:
            x *= _TENSOR_LEVELS
        results += (_limited(x, whole),)
    return results
