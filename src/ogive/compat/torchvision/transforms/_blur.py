"""`GaussianBlur`."""

from collections.abc import Sequence

import numpy as np

from ogive.compat.torchvision.transforms._color import ColorTransform, number_range
from ogive.core import hashing
from ogive.core.dtypes import BOOL, UINT8, Array
from ogive.core.errors import ArgumentError, DTypeError, named
from ogive.fn import _arguments as read
from ogive.fn._convolution import LONGEST_GAUSSIAN, gaussian
from ogive.graph.filtering import filtered
from ogive.graph.lazy import Lazy

_REACH = 3.5
"""The sigmas that a window over bytes covers. The weights beyond move a sum by 1/8 of a level."""


class GaussianBlur(ColorTransform):
    """Blur with a Gaussian of a random width. The image is reflected at its edges.

    Args:
        kernel_size: The window's odd size, as one number or as (width, height).
        sigma: The range (min, max) of the standard deviation in pixels, or one number.

    Examples:
        >>> GaussianBlur(3, sigma=0.6)(np.uint8([[0, 0, 100, 0, 0]]))
        array([[ 0, 17, 67, 17,  0]], dtype=uint8)
    """

    _random = True

    def __init__(
        self, kernel_size: int | Sequence[int], sigma: float | Sequence[float] = (0.1, 2.0)
    ) -> None:
        super().__init__()
        with named("GaussianBlur"):
            sizes = read.constant("kernel_size", kernel_size).ravel().tolist()
            if len(sizes) not in (1, 2) or not all(
                size % 2 == 1 and 0 < size <= LONGEST_GAUSSIAN for size in sizes
            ):
                raise ArgumentError(
                    f"kernel_size must be one or two odd numbers from 1 to {LONGEST_GAUSSIAN}, "
                    f"not {kernel_size}"
                )
            self.kernel_size = int(sizes[0]), int(sizes[-1])
            self.sigma = list(number_range("sigma", sigma, 0))
            if not self.sigma[0]:
                raise ArgumentError(f"sigma must be above 0, not {sigma}")

    def _parameters_for(self, sizes: Array, keys: Array) -> Array:
        low, high = self.sigma
        return low + (high - low) * hashing.uniform(keys, 1).repeat(2, axis=1)

    @read.ignore_float_errors
    def _image(self, x: Lazy, parameters: Array) -> Lazy:
        if x.dtype is BOOL:
            raise DTypeError("the image is bool, which cannot be blurred; cast it first")
        radii = np.broadcast_to(np.array(self.kernel_size[::-1]) // 2, parameters.shape)
        if x.dtype is UINT8:
            radii = np.minimum(radii, np.floor(_REACH * parameters + 0.5))
        windows = gaussian(parameters, radii, x.dtype, x.dtype)
        return filtered(x, x.layout.index("H"), windows, x.dtype)
