"""`Resize` and `RandomResizedCrop`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.compat.torchvision.transforms._base import sizes_in
from ogive.compat.torchvision.transforms._geometry import (
    Geometric,
    Motion,
    in_axes,
    in_memory_order,
    range_of,
    size_of,
    whole_numbers,
)
from ogive.compat.torchvision.transforms._interpolation import InterpolationMode, interpolation_of
from ogive.core import hashing
from ogive.core.dtypes import INT32, UINT8, Array
from ogive.core.errors import ArgumentError, DataError, named
from ogive.core.ragged import dense_strides, sizes_of
from ogive.fn import _arguments as read
from ogive.fn._resampling import Filters, resampled, resized_as_pillow, spatial_axes
from ogive.graph import views
from ogive.graph.lazy import Lazy
from ogive.graph.pointwise import along, apply, scalar
from ogive.graph.run import MOST_VALUES, check_growth, refuse
from ogive.kernels.stages.terms import Table

_FILTERS = {"bilinear": "linear", "bicubic": "cubic", "lanczos": "lanczos3"}
_ATTEMPTS = 10
_LONGEST = 1 << 24
"""Up to this many pixels, float32 can number those of a side."""


class _Resizing(Geometric):
    def __init__(self, interpolation: Any, antialias: bool | None) -> None:
        super().__init__()
        with named(type(self).__name__):
            allowed = ("nearest", "nearest-exact", *_FILTERS)
            self.interpolation = interpolation_of(interpolation, allowed)
            self.antialias = antialias if antialias is None else read.switch("antialias", antialias)

    def _resized(self, x: Lazy, kind: str, sizes: Array) -> Lazy:
        name, as_pillow = self.interpolation.value, x.layout == "HWC" and kind != "mask"
        if kind != "image" or name not in _FILTERS:
            exact = "nearest-exact" if name == "nearest-exact" else "nearest"
            return _nearest(x, sizes, "pillow" if as_pillow else exact)
        antialias = as_pillow or bool(self.antialias)
        if not antialias and name != "bilinear":
            raise ArgumentError(f"{name} interpolation of a tensor needs antialias=True")
        filters, given = Filters(_FILTERS[name], None, None, antialias, trimmed=True), sizes_in(x)

        def resize(x: Lazy) -> Lazy:
            # Rounding halfway as Pillow does costs time, and changes values by about one level.
            # That can change a classifier's answer, but is lost in the noise of a random crop.
            if x.dtype is UINT8 and not self._random:
                return resized_as_pillow(x, sizes, filters)
            return resampled(x, spatial_axes(x, "HW"), 0 * given, given, sizes, filters, x.dtype)

        return in_memory_order(x, resize)


def _nearest_indices(given: Array, sizes: Array, rule: str) -> Array:
    """Return each sample's row of source indices along one axis.

    Each library rounds in its own way, which decides between two pixels that are equally near.
    """
    count, sizes = int(sizes.max(initial=1)), np.maximum(sizes, 1)
    if rule == "pillow":
        steps = np.repeat((given / sizes)[:, None], count, axis=1)
        steps[:, 0] /= 2
        positions = steps.cumsum(axis=1)
    else:
        places = np.arange(count, dtype=np.float32) + np.float32(rule == "nearest-exact") / 2
        positions = places * (given.astype(np.float32) / sizes.astype(np.float32))[:, None]
    indices: Array = np.minimum(positions.astype(np.int64), given[:, None] - 1)
    return indices


def _nearest(x: Lazy, sizes: Array, rule: str) -> Lazy:
    """Resize by looking each pixel up in the image, which keeps every bit of any dtype."""
    shapes, counts = in_axes(x, sizes, x.shapes), sizes_of(x.shapes)
    check_growth(shapes, x.shapes)
    refuse(
        ((counts == 0) & shapes.all(axis=1)) | (counts >= MOST_VALUES),
        lambda i: f"shape {x.shape(i)} cannot be resized: it needs 1 to {MOST_VALUES - 1:,} values",
        DataError,
    )
    refuse(
        sizes > _LONGEST,
        lambda i: f"size {read.shown(sizes[i])} is past the limit of {_LONGEST:,} for NEAREST",
    )
    source, operators = x.read()
    steps, index = dense_strides(x.shapes, 1), scalar(0, INT32)
    for axis, letter in enumerate(x.layout):
        if letter in "HW":
            indices = _nearest_indices(x.shapes[:, axis], shapes[:, axis], rule)
        else:
            indices = np.arange(shapes[:, axis].max(initial=1))
        index = apply("add", index, along(x, axis, indices * steps[:, axis, None], INT32))
    # Padding that is fused with this may read any index, so the index is kept inside the image.
    index = apply("unsigned_min", index, scalar(counts - 1, INT32))
    term = apply("lookup", index, Table(source.dtype, source.origin, source.offsets))
    return Lazy(term, shapes, x.layout, None, operators, info=x.info, gpu=x.gpu)


class Resize(_Resizing):
    """Resize an image. A crop that follows it computes only the pixels that it keeps.

    Args:
        size: The result's (height, width), or the length of its shorter side, or None.
        interpolation: NEAREST, NEAREST_EXACT, BILINEAR, BICUBIC or LANCZOS. Masks take the nearest.
        max_size: A limit on the longer side. If `size` is None, it is that side's length.
        antialias: Whether tensors are filtered when they shrink. PIL images always are.

    Examples:
        >>> Resize(256)(np.zeros((375, 500, 3), np.uint8)).shape
        (256, 341, 3)
    """

    def __init__(
        self,
        size: int | Sequence[int] | None,
        interpolation: Any = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        with named("Resize"):
            self.size = None if size is None else list(whole_numbers("size", size, [1, 2], 1))
            if max_size is not None:
                (max_size,) = whole_numbers("max_size", max_size, [1], 1)
                if self.size and (len(self.size) == 2 or max_size <= self.size[0]):
                    raise ArgumentError(
                        f"max_size={max_size} needs size to be one smaller number, not {size}"
                    )
            elif size is None:
                raise ArgumentError("give size or max_size")
        self.max_size = max_size

    def _sizes(self, given: Array) -> Array:
        # A schedule may have replaced the list by one number.
        size: list[int] = [] if self.size is None else np.ravel(self.size).tolist()
        if len(size) == 2:
            return np.zeros_like(given) + size
        given = np.maximum(given, 1)
        sizes = given * size[0] // given.min(axis=1, keepdims=True) if size else given
        if self.max_size:
            longer = sizes.max(axis=1, keepdims=True)
            limited = (longer > self.max_size) | (not size)
            sizes = np.where(limited, sizes * self.max_size // longer, sizes)
        refuse(
            sizes == 0,
            lambda i: f"the size {read.shown(given[i])} would lose a side; raise max_size",
            DataError,
        )
        return sizes

    def _moved(self, x: Lazy, kind: str, parameters: None) -> Lazy:
        return self._resized(x, kind, self._sizes(sizes_in(x)))

    def _motion(self, sizes: Array, parameters: None) -> Motion:
        resized = self._sizes(sizes)
        return Motion.along_axes(resized / sizes, 0, resized, clamps=False)


class RandomResizedCrop(_Resizing):
    """Crop a random window and resize it. The filter sees no pixel outside the window.

    If ten windows in a row do not fit, the largest central one with an allowed ratio is taken.

    Args:
        size: The result's (height, width), or one number for both.
        scale: The range from which the window's share of the area is drawn uniformly.
        ratio: The range from which its width over its height is drawn log-uniformly.
        interpolation: As for `Resize`.
        antialias: As for `Resize`.

    Examples:
        >>> RandomResizedCrop(224)(np.zeros((375, 500, 3), np.uint8)).shape
        (224, 224, 3)
    """

    _random = _needs_one_size = True

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Any = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        with named("RandomResizedCrop"):
            self.size = size_of(size)
            self.scale, self.ratio = range_of("scale", scale, 0), range_of("ratio", ratio, 1e-9)

    @read.ignore_float_errors
    def _parameters_for(self, sizes: Array, keys: Array) -> tuple[Array, Array]:
        (least, most), (narrow, wide) = self.scale, self.ratio
        draws, height, width = hashing.uniform(keys, 2 + 2 * _ATTEMPTS), sizes[:, :1], sizes[:, 1:]
        area = height * width * (least + (most - least) * draws[:, 2::2])
        ratio = narrow * (wide / narrow) ** draws[:, 3::2]
        attempts = np.rint(np.sqrt(np.stack([area / ratio, area * ratio], axis=2)))
        fits = ((attempts > 0) & (attempts <= sizes[:, None])).all(axis=2)
        window = attempts[np.arange(len(sizes)), fits.argmax(axis=1)]
        start = draws[:, :2] * (sizes - window + 1)
        if not (found := fits.any(axis=1, keepdims=True)).all():
            largest = np.rint(np.hstack([width / min(self.ratio), height * max(self.ratio)]))
            window = np.where(found, window, np.minimum(np.maximum(largest, 1), sizes))
            start = np.where(found, start, (sizes - window) // 2)
        return start.astype(np.int64), window.astype(np.int64)

    def _moved(self, x: Lazy, kind: str, parameters: tuple[Array, Array]) -> Lazy:
        start, window = parameters
        x = views.window(x, in_axes(x, start), in_axes(x, window, x.shapes))
        sizes = np.zeros_like(window) + self.size
        # Unlike in `Resize`, torchvision does not apply NEAREST_EXACT to a mask here.
        return _nearest(x, sizes, "nearest") if kind == "mask" else self._resized(x, kind, sizes)

    def _motion(self, sizes: Array, parameters: tuple[Array, Array]) -> Motion:
        start, window = parameters
        factors = self.size / window
        return Motion.along_axes(factors, -start * factors, np.zeros_like(window) + self.size)
