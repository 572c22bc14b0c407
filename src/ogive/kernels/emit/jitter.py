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
        if whole:  # LLVM takes two instructions for a bound of 0.
            return _cut(clamp(x, 0.25, white))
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


def _hexagon(pixels: Tile) -> tuple[Value, Value, Value]:
    """Return the greatest channel, the chroma, and the chroma times a hue from -1 to 5."""
    red, green, blue = pixels
    high = maximum(maximum(red, green), blue)
    chroma = high - minimum(minimum(red, green), blue)
    others = where(green.eq(high), fma(chroma, 2, blue - red), fma(chroma, 4, red - green))
    return high, chroma, where(red.eq(high), green - blue, others)


def _channels(high: Value, chroma: Value, hue: Value) -> Tile:
    """Return red, green and blue for a hue from 0 to 6."""
    lacks = 2 - abs(hue - 3), abs(hue - 2) - 1, abs(hue - 4) - 1
    return [fma(clamp(lack, 1e-30, 1), -chroma, high) for lack in lacks]


def _turned(pixels: Tile, shift: Value) -> Tile:
    """Add `shift`, a fraction of a turn, to the hue."""
    high, chroma, scaled = _hexagon(pixels)
    turns = scaled / maximum(chroma * 6, 1e-30) + shift
    return _channels(high, chroma, (turns - intrinsic("floor", turns)) * 6)


def _turned_in_bytes(pixels: Tile, shift: Value) -> Tile:
    """Add `shift`, from 0 to 255, to the hue of Pillow's HSV, whose three values are bytes."""
    high, chroma, scaled = _hexagon(pixels)
    # Both dividends are exact, so a quotient that is a whole number is not rounded below it.
    hue = intrinsic("floor", scaled * 42.5 / maximum(chroma, 1))
    saturation = _cut(chroma * 255 / maximum(high, 1))
    # A full turn is 255, but the sum wraps around at 256.
    hue = where(hue < 0, hue + 255, hue) + shift
    hue = where(hue > 255, hue - 256, hue)
    rounded = _channels(high + 0.5, saturation * (high * (1 / 255)), hue * (6 / 255))
    return [_cut(x) for x in rounded]
