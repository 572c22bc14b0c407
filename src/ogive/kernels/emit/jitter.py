"""The "jitter" operations of a map stage, which apply a sample's own list of colour adjustments.

The list is read at run time, so one kernel serves every order. A tile stays in registers as floats
from the first adjustment to the last. Bytes are cut to whole numbers after each adjustment, as they
would be if it ran alone.

torchvision rounds in one way for PIL images, which "jitter_pillow" follows, and in another for
tensors, which "jitter_tensor" follows.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add

from ogive.core.dtypes import FLOAT32, INT32, UINT8
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.values import Value, clamp, fma, intrinsic, maximum, minimum, where
from ogive.kernels.emit.access import Tile

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(1, 5)
STEP_BITS = 3
"""A list of adjustments is one integer, with the first in its lowest bits and 0 after the last."""

PILLOW_LUMA = (19595 / 2**16, 38470 / 2**16, 7471 / 2**16, 0.5)
"""The weights of red, green and blue in a grey, and what is added before it is rounded down.

Every such sum of bytes is exact in float32.
"""
TENSOR_LUMA = (0.2989, 0.587, 0.114, 0.0)
TENSOR_LEVELS = 255.999 / 255
"""The factor by which torchvision stretches a tensor's bytes when it converts them from floats."""
SIXTH = (11184811 / 2**26, 1 / 6 - 11184811 / 2**26)
"""1/6 in float32, and the rest. A product with both rounds as a division by 6, and is quicker."""
_TINY = 1e-30
"""Stands for 0 as a lower bound, for which LLVM would take two instructions."""


def jitter(code: Code, name: str, channels: int, operands: Sequence[Tile]) -> Tile:
    """Adjust a tile of images with 1 or 3 `channels`.

    The operands are the pixels, the list, the mean grey, the hue's shift, and then for brightness,
    contrast and saturation the factor and 1 less that factor.
    """
    given, lists, means, *scalars = operands
    dtype, pillow = given[0].dtype, name == "jitter_pillow"
    shift, brightness, _, *factors = (tile[0] for tile in scalars)
    whole, white = dtype is UINT8, 255 if dtype is UINT8 else 1

    def limited(x: Value) -> Value:
        if whole:
            return _cut(clamp(x, _TINY, white))
        return minimum(x.like(white), maximum(x.like(0), x))  # This order keeps a NaN.

    def blended(pixels: Tile, others: Tile, factor: Value, rest: Value) -> Tile:
        return [
            limited((x - other) * factor + other if pillow else fma(other, rest, x * factor))
            for x, other in zip(pixels, others, strict=True)
        ]

    def saturated(pixels: Tile) -> Tile:
        *weights, bias = PILLOW_LUMA if pillow else TENSOR_LUMA
        grey = pixels[0].like(bias)
        for x, weight in zip(pixels, weights, strict=True):
            grey = fma(x, weight, grey)
        return blended(pixels, [_cut(grey) if whole else grey] * 3, *factors[2:])

    def turned(pixels: Tile) -> Tile:
        if pillow:
            return _turned_in_bytes(pixels, shift)
        return [_cut(x * TENSOR_LEVELS) if whole else limited(x) for x in _turned(pixels, shift)]

    adjustments: dict[int, Callable[[Tile], Tile]] = {
        BRIGHTNESS: lambda pixels: [limited(x * brightness) for x in pixels],
        CONTRAST: lambda pixels: blended(pixels, means, *factors[:2]),
        **({SATURATION: saturated, HUE: turned} if channels == 3 else {}),
    }
    floats = [x.to(FLOAT32) if whole else x for x in given]
    results = _in_order(code, lists[0].lane(0), adjustments, floats)
    return [clamp(x.to(INT32), 0, 255).to(UINT8) for x in results] if whole else results


def _in_order(
    code: Code, steps: Value, adjustments: dict[int, Callable[[Tile], Tile]], pixels: Tile
) -> Tile:
    """Run the listed adjustments. All tiles of a sample branch alike, so that costs little."""

    def chosen(step: Value, numbers: Sequence[int], tile: Tile) -> Tile:
        first, *others = numbers
        if not others:
            return adjustments[first](tile)
        own, other = partial(adjustments[first], tile), partial(chosen, step, others, tile)
        return code.choose(step.eq(first), own, other)

    variables, remaining = [code.variable(x) for x in pixels], code.variable(steps)
    length = reduce(add, [(steps >> STEP_BITS * i).ne(0).to(INT32) for i in range(HUE)])
    with code.loop(steps.like(0), length):
        step = remaining.get() & (1 << STEP_BITS) - 1
        remaining.set(remaining.get() >> STEP_BITS)
        tile = chosen(step, list(adjustments), [x.get() for x in variables])
        for variable, x in zip(variables, tile, strict=True):
            variable.set(x)
    return [x.get() for x in variables]


def _cut(x: Value) -> Value:
    return intrinsic("trunc", x)


def _hexagon(pixels: Tile) -> tuple[Value, Value, Value, Value]:
    """Return the greatest channel, the chroma, that channel's hue, and the others' difference.

    A pixel's hue, in sixths of a turn, is that channel's plus the difference over the chroma.
    """
    red, green, blue = pixels
    high = maximum(maximum(red, green), blue)
    chroma = high - minimum(minimum(red, green), blue)
    is_red, is_green = red.eq(high), green.eq(high)
    primary = where(is_red, 0, where(is_green, high.like(2), 4))
    return (
        high,
        chroma,
        primary,
        where(is_red, green - blue, where(is_green, blue - red, red - green)),
    )


def _channels(high: Value, chroma: Value, hue: Value) -> Tile:
    """Return red, green and blue for a hue from 0 to 6."""
    lacks = 2 - abs(hue - 3), abs(hue - 2) - 1, abs(hue - 4) - 1
    return [fma(clamp(lack, _TINY, 1), -chroma, high) for lack in lacks]


def _turned(pixels: Tile, shift: Value) -> Tile:
    """Add `shift`, a fraction of a turn, to the hue."""
    high, chroma, primary, difference = _hexagon(pixels)
    turns = fma(difference / maximum(chroma, _TINY) + primary, 1 / 6, shift)
    return _channels(high, chroma, (turns - intrinsic("floor", turns)) * 6)


def _turned_in_bytes(pixels: Tile, shift: Value) -> Tile:
    """Add `shift`, from 0 to 255, to the hue of Pillow's HSV, whose three values are bytes.

    One step of that hue is up to 6 levels of a channel, and many hues lie right on a step. So the
    hue is rounded wherever Pillow rounds it, which measures it from the nearest secondary colour.
    """
    high, chroma, primary, difference = _hexagon(pixels)
    side = intrinsic("copysign", 1, difference)
    sixths = (primary + side) - fma(side, chroma, -difference) / maximum(chroma, 1)
    turns = fma(sixths, SIXTH[0], where(sixths < 0, 1, sixths * SIXTH[1]))
    hue = _cut(turns * 255) + shift
    hue = where(hue > 255, hue - 256, hue)  # A full turn is 255, but the byte wraps around at 256.
    saturation = _cut(chroma * 255 / maximum(high, 1))
    rounded = _channels(high + 0.5, saturation * (high * (1 / 255)), hue * (6 / 255))
    return [_cut(x) for x in rounded]
