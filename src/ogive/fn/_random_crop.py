"""The `random_resized_crop` and `random_crop_generator` operators."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ogive.core import checks, hashing
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError
from ogive.core.ragged import rounded
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, Numbers, PerSample
from ogive.fn._operands import image, operand
from ogive.fn._resampling import Filters, resampled, spatial_axes
from ogive.graph import small
from ogive.graph.node import operator
from ogive.graph.run import MOST_VALUES, current, refuse


@operator()
def random_resized_crop(
    data: Data,
    /,
    *,
    size: Numbers,
    random_area: Numbers = (0.08, 1.0),
    random_aspect_ratio: Numbers = (3 / 4, 4 / 3),
    num_attempts: int = 10,
    interp_type: str | PerSample = "linear",
    min_filter: str | PerSample | None = None,
    mag_filter: str | PerSample | None = None,
    antialias: bool = True,
    dtype: DTypeLike = None,
    seed: int | None = None,
) -> Data:
    """Crop a random window from an image, and resize it.

    The window's position is uniform. All frames of a sequence share one window. So do operators
    with the same `seed` on samples of the same size, such as an image and its mask. The arguments
    from `interp_type` to `antialias` choose the filter, as they do for `resize`.

    Args:
        data: The image or sequence.
        size: The output's size, as (H, W) or as one number for both.
        random_area: The range from which the window's fraction of the area is drawn uniformly.
        random_aspect_ratio: The range from which its width over its height is drawn log-uniformly.
        num_attempts: How many windows are drawn. If none fits, the largest window with an allowed
            ratio and area is taken.
        dtype: The output's dtype, by default the input's.
        seed: The operator's own seed, instead of the pipeline's.

    Examples:
        >>> random_resized_crop(np.zeros((375, 500, 3), np.uint8), size=224).shape
        (224, 224, 3)
    """
    wanted, filters = read.dtype_of(dtype), Filters(interp_type, min_filter, mag_filter, antialias)
    sides = _sides(size)
    draw = _window_drawer(random_area, random_aspect_ratio, num_attempts, seed)
    x = image(data)
    axes = spatial_axes(x, "HW")
    extents = np.maximum(x.shapes[:, axes], 1)
    low, window = draw(extents)
    sizes = np.zeros(extents.shape, np.int64) + sides
    return resampled(x, axes, low, low + window, sizes, filters, wanted or x.dtype)


@operator(outputs=lambda _: 2, data=0)
def random_crop_generator(
    shape: Data,
    /,
    *,
    random_area: Numbers = (0.08, 1.0),
    random_aspect_ratio: Numbers = (3 / 4, 4 / 3),
    num_attempts: int = 10,
    seed: int | None = None,
) -> tuple[Data, Data]:
    """Draw a window as `random_resized_crop` does, and return its start and its shape for `slice`.

    Both are int32 and in the order (H, W). With one `seed`, both operators draw the same window.

    Args:
        shape: The image's shape, as (H, W) or (H, W, C).
        random_area: The range from which the window's fraction of the area is drawn uniformly.
        random_aspect_ratio: The range from which its width over its height is drawn log-uniformly.
        num_attempts: How many windows are drawn. If none fits, the largest window with an allowed
            ratio and area is taken.
        seed: The operator's own seed, instead of the pipeline's.

    Examples:
        >>> random_crop_generator(np.array([40, 40, 3]), random_area=1, random_aspect_ratio=1)
        (array([0, 0], dtype=int32), array([40, 40], dtype=int32))
    """
    draw = _window_drawer(random_area, random_aspect_ratio, num_attempts, seed)
    given = read.rows("the input", operand(shape, on_host=True), [2, 3])
    extents = given[:, :2]
    refuse(
        (extents < 0) | (extents >= MOST_VALUES) | (extents % 1 != 0),
        lambda i: f"the input {read.shown(given[i])} must be an image's shape, in whole pixels",
    )
    low, window = draw(np.maximum(extents, 1).astype(np.int64))
    start, size = low.astype(np.int32), np.minimum(window, extents).astype(np.int32)
    return small.holding(start), small.holding(size)


@read.memoized
def _sides(size: Any) -> Array:
    sides = read.single("size", read.rows("size", read.constant("size", size), [1, 2]))
    if (sides < 1).any():
        raise ArgumentError(f"size must be 1 or more, not {read.shown(sides[0])}")
    return sides.astype(np.int64)


def _window_drawer(
    area: Any, ratio: Any, num_attempts: Any, seed: Any
) -> Callable[[Array], tuple[Array, Array]]:
    """Check the arguments, and return what draws the start and shape of a window in each image."""
    areas, ratios = _range("random_area", area), _range("random_aspect_ratio", ratio)
    attempts, seed = checks.whole("num_attempts", num_attempts, 0, 10_000), read.seed_of(seed)

    def draw(extents: Array) -> tuple[Array, Array]:
        draws = hashing.uniform(current().keys(seed), 2 + 2 * attempts)
        window = _window(extents, draws[:, 2:], areas, ratios)
        return np.floor(draws[:, :2] * (extents - window + 1)), window

    return draw


@read.memoized
def _range(name: str, value: Any) -> tuple[float, float]:
    ends = read.rows(name, read.constant(name, value), [1, 2])[0]
    if not 1e-9 <= ends[0] <= ends[-1] <= 1e9:
        raise ArgumentError(f"{name} must be positive, the least first; not {read.shown(ends)}")
    return float(ends[0]), float(ends[-1])


def _window(
    extents: Array, draws: Array, areas: tuple[float, float], ratios: tuple[float, float]
) -> Array:
    """Return the height and width of the first attempt that fits, or of the fallback window."""
    height, width = extents[:, :1], extents[:, 1:]
    area = height * width * (areas[0] + (areas[1] - areas[0]) * draws[:, ::2])
    ratio = ratios[0] * (ratios[1] / ratios[0]) ** draws[:, 1::2]
    tall, wide = np.maximum(rounded(np.sqrt([area / ratio, area * ratio])), 1)
    fits = (
        (tall <= height) & (wide <= width) & (wide >= ratios[0] * tall) & (wide <= ratios[1] * tall)
    )
    found = fits.any(axis=1, keepdims=True)
    window = np.zeros(extents.shape, np.int64)
    if fits.size:
        first = np.arange(len(fits)), fits.argmax(axis=1)
        window[:, 0], window[:, 1] = tall[first], wide[first]
    if np.count_nonzero(found) == len(found):
        return window

    largest = np.minimum(extents, np.floor(np.hstack([width / ratios[0], height * ratios[1]])))
    largest = np.maximum(largest, 1)
    shrink = np.minimum(areas[1] * height * width / largest.prod(axis=1, keepdims=True), 1)
    resort = np.maximum(np.floor(largest * np.sqrt(shrink)), 1)
    return np.where(found, window, resort)
