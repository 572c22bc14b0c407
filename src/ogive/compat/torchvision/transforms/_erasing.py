"""`RandomErasing`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ogive.compat.torchvision.transforms._base import Transform, probability
from ogive.compat.torchvision.transforms._color import number_range
from ogive.compat.torchvision.transforms._conversion import truncated
from ogive.compat.torchvision.transforms._geometry import in_axes
from ogive.core import dtypes, hashing
from ogive.core.dtypes import FLOAT32, INT32, Array, DType
from ogive.core.errors import ArgumentError, named
from ogive.fn import _arguments as read
from ogive.fn._operands import per_channel
from ogive.graph import views
from ogive.graph.draws import keyed_draws
from ogive.graph.lazy import Lazy
from ogive.graph.pointwise import along, apply, cast, scalar
from ogive.kernels.stages.draws import Distribution
from ogive.kernels.stages.terms import Box, Inside, Read, Term

_ATTEMPTS = 10
_NORMAL = Distribution("normal", [np.zeros(1), np.ones(1)])


class _Rectangles(NamedTuple):
    corners: Array
    sizes: Array
    """Each sample's (height, width), which is (0, 0) if nothing is erased."""
    keys: Array
    """The keys of the noise."""


class RandomErasing(Transform):
    """Fill a random rectangle of an image, with the probability `p`.

    An image stays as it is if none of ten rectangles that are drawn for it fits.

    Args:
        p: The probability that an image is changed.
        scale: The range of the rectangle's share of the area.
        ratio: The range of its height over its width, whose logarithm is uniform.
        value: A number, one for each channel, or "random" for standard normal noise.
        inplace: Accepted for compatibility. The input is never changed.

    Examples:
        >>> erase = RandomErasing(p=1, scale=(0.25, 0.25), ratio=(1, 1), value=1)
        >>> int(erase(np.zeros((8, 8), np.uint8)).sum())
        16
    """

    _random = True

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | Sequence[float] | str | None = 0.0,
        inplace: bool = False,
    ) -> None:
        super().__init__()
        with named("RandomErasing"):
            self.p, self.scale = probability("p", p), number_range("scale", scale, 0, 1)
            self.ratio = number_range("ratio", ratio, 0)
            if not self.ratio[0]:
                raise ArgumentError(f"ratio must be above 0, not {ratio}")
            self.value: list[float] | None = None
            if isinstance(value, str):
                read.choice("value", value, ["random"])
            elif value is not None:
                self.value = read.constant("value", value).astype(float).ravel().tolist()
                if not self.value:
                    raise ArgumentError("value is empty; give a number, or one for each channel")
        self.inplace = inplace

    @read.ignore_float_errors
    def _parameters_for(self, sizes: Array, keys: Array) -> _Rectangles:
        draws = hashing.uniform(keys, 3 + 2 * _ATTEMPTS)
        (least, most), (flattest, tallest) = self.scale, np.log(self.ratio)
        areas = sizes.prod(axis=1)[:, None] * (least + (most - least) * draws[:, 3::2])
        ratios = np.exp(flattest + (tallest - flattest) * draws[:, 4::2])
        tried = np.rint(np.sqrt(np.stack([areas * ratios, areas / ratios], axis=2)))
        fits = (tried < sizes[:, None]).all(axis=2)
        first, erased = fits.argmax(axis=1), fits.any(axis=1) & (draws[:, 0] < self.p)
        chosen = np.where(erased[:, None], tried[np.arange(len(keys)), first], 0).astype(np.int64)
        corners = (draws[:, 1:3] * (sizes - chosen + 1)).astype(np.int64)
        return _Rectangles(corners, chosen, hashing.scrambled(~keys))

    def _image(self, x: Lazy, parameters: _Rectangles) -> Lazy:
        start, shapes = in_axes(x, parameters.corners), in_axes(x, parameters.sizes, x.shapes)
        if self.value is None:
            fill = _noise(x, start, shapes, parameters.keys)
        else:
            axis, values = per_channel(x, "value", self.value, finite=False)
            fill = along(x, axis, np.trunc(values) if x.dtype.kind in "iu" else values, x.dtype)
        return views.filled(x, Inside(Box(start, start + shapes)), fill, inside=True)


def _noise(x: Lazy, start: Array, shapes: Array, keys: Array) -> Term:
    """Return a term with noise in the boxes. Only that much is drawn, and all frames share it."""
    # With the channels last, the strides' order, and so the kernel, is the same for all boxes.
    shapes = np.maximum(shapes, 1)
    own = shapes[:, [x.layout.index(letter) for letter in "HWC"]]
    noise = keyed_draws(own, FLOAT32, _NORMAL, keys, x.gpu)
    if x.layout != "HWC":
        noise = views.broadcast(views.transposed(noise, [2, 0, 1], "CHW"), shapes)
    term = noise.term
    assert isinstance(term, Read)
    offsets = term.offsets - np.vecdot(start, term.strides)
    return _assigned(term._replace(offsets=offsets, box=Box(start, start + shapes)), x.dtype)


def _assigned(noise: Term, dtype: DType) -> Term:
    """Convert floats as torch does: toward zero, and so that -1 becomes 255 in uint8."""
    if dtype.kind in "fb":
        return cast(noise, dtype)
    whole = truncated(noise, INT32)
    return cast(apply("and_", whole, scalar(255, INT32)) if dtype is dtypes.UINT8 else whole, dtype)
