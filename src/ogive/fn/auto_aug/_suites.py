"""The ranges of magnitudes, and the arguments, that the three methods share."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.fn import _arguments as read
from ogive.fn.auto_aug import augmentations as a
from ogive.fn.auto_aug._augmentation import Augmentation

Limit: TypeAlias = float | tuple[float, float] | None
"""The greatest shift along both axes, or along the height and along the width."""

ORIGINAL_RANGES = (
    a.brightness.augmentation((0.1, 1.9), False, None),
    a.contrast.augmentation((0.1, 1.9), False, None),
    a.color.augmentation((0.1, 1.9), False, None),
    a.sharpness.augmentation((0.1, 1.9), False, a.sharpness_kernel_shifted),
    a.posterize,
    a.solarize.augmentation((0, 256)),
)
"""AutoAugment's changes of colour, for which a higher bin need not mean a stronger change."""


def translations(
    use_shape: bool, pixels: Limit, fraction: Limit, default_pixels: float, default_fraction: float
) -> tuple[Augmentation, Augmentation]:
    """Return the translations along x and y, by a fraction of the shape or by pixels."""
    use_shape = read.switch("use_shape", use_shape)
    if use_shape and pixels is not None:
        raise ArgumentError("max_translate_abs does not go with a shape; give max_translate_rel")
    if not use_shape and fraction is not None:
        raise ArgumentError("max_translate_rel needs a shape; give one, or max_translate_abs")
    name = "max_translate_rel" if use_shape else "max_translate_abs"
    limit, default = (fraction, default_fraction) if use_shape else (pixels, default_pixels)
    limits = read.rows(name, read.constant(name, default if limit is None else limit), [1, 2])
    return _translations(use_shape, *np.broadcast_to(limits[0], 2).tolist())


@lru_cache(64)
def _translations(use_shape: bool, down: float, across: float) -> tuple[Augmentation, Augmentation]:
    x = a.translate_x if use_shape else a.translate_x_no_shape
    y = a.translate_y if use_shape else a.translate_y_no_shape
    return x.augmentation((0, across)), y.augmentation((0, down))


def without(suite: Sequence[Augmentation], excluded: Sequence[str] | None) -> list[Augmentation]:
    if not isinstance(excluded, list | tuple | set | None):
        raise ArgumentTypeError(f"excluded must be a list of names, not {excluded!r}")
    names = [x.name for x in suite]
    for name in excluded or ():
        read.choice("a name in excluded", name, names)
    return [x for x in suite if x.name not in {name.lower() for name in excluded or ()}]


def geometry(
    suite: Sequence[Augmentation], shape: Any, fill_value: Any, interp_type: Any
) -> dict[str, Any]:
    """Return the arguments of the geometric augmentations, if the suite has a use for them."""
    given = {"shape": shape, "fill_value": fill_value, "interp_type": interp_type}
    return {name: value for x in suite for name, value in x._options(given).items()}
