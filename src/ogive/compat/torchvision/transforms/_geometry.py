"""First geometric transforms."""

from typing import Any

import numpy as np

from ogive.compat.torchvision.transforms._base import Transform, probability
from ogive.compat.torchvision.transforms._interpolation import InterpolationMode
from ogive.core import hashing
from ogive.fn._random_crop import _window
from ogive.fn._resampling import Filters, resampled, spatial_axes
from ogive.graph import views


class RandomHorizontalFlip(Transform):
    """Mirror an image with the probability `p`."""

    _random = True

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = probability("p", p)

    def _parameters_for(self, sizes: Any, keys: Any) -> Any:
        return hashing.uniform(keys, 1) < self.p

    def _image(self, x: Any, parameters: Any) -> Any:
        return views.flipped(x, parameters & [letter == "W" for letter in x.layout])


class RandomResizedCrop(Transform):
    """Crop a random window, and resize it."""

    _random = True

    def __init__(
        self,
        size: Any,
        scale: Any = (0.08, 1.0),
        ratio: Any = (3 / 4, 4 / 3),
        interpolation: Any = InterpolationMode.BILINEAR,
        antialias: bool = True,
    ) -> None:
        super().__init__()
        self.size = (size, size) if isinstance(size, int) else tuple(size)
        self.scale, self.ratio, self.interpolation = scale, ratio, interpolation

    def _parameters_for(self, sizes: Any, keys: Any) -> Any:
        draws = hashing.uniform(keys, 22)
        window = _window(sizes, draws[:, 2:], self.scale, self.ratio).astype(np.int64)
        return (draws[:, :2] * (sizes - window + 1)).astype(np.int64), window

    def _image(self, x: Any, parameters: Any) -> Any:
        axes, start, shapes = spatial_axes(x, "HW"), np.zeros_like(x.shapes), x.shapes.copy()
        start[:, axes], shapes[:, axes] = parameters
        x, low = views.window(x, start, shapes), 0 * parameters[0]
        filters = Filters("linear", None, None, True)
        return resampled(x, axes, low, parameters[1], low + self.size, filters, x.dtype)
