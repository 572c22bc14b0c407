"""TrivialAugment (Müller and Hutter, https://arxiv.org/abs/2103.10158).

Each sample gets one augmentation at one magnitude, both chosen at random.
"""

from collections.abc import Sequence
from typing import Any

from ogive.fn._arguments import Data, PerSample
from ogive.fn.auto_aug import _rounds, _suites
from ogive.fn.auto_aug import augmentations as a
from ogive.fn.auto_aug._augmentation import Augmentation
from ogive.fn.auto_aug._bins import bin_count
from ogive.fn.auto_aug._calls import checking
from ogive.fn.auto_aug._suites import Limit

__all__ = ["apply_trivial_augment", "get_trivial_augment_wide_suite", "trivial_augment_wide"]

_WIDE_RANGES = (
    a.shear_x.augmentation((0, 0.99)),
    a.shear_y.augmentation((0, 0.99)),
    a.rotate.augmentation((0, 135)),
    *(x.augmentation((0.01, 0.99)) for x in (a.brightness, a.contrast, a.color, a.sharpness)),
    a.posterize.augmentation((8, 2)),
    a.solarize,
    a.equalize,
    a.auto_contrast,
    a.identity,
)


def trivial_augment_wide(
    data: Data,
    num_magnitude_bins: int = 31,
    shape: PerSample | None = None,
    fill_value: int | None = 128,
    interp_type: str | None = None,
    max_translate_abs: Limit = None,
    max_translate_rel: Limit = None,
    seed: int | None = None,
    excluded: Sequence[str] | None = None,
) -> Data:
    """Apply one augmentation of the paper's wide suite to each sample.

    Args:
        data: uint8 images (HWC) or videos (FHWC).
        num_magnitude_bins: The number of magnitudes into which each range is divided.
        shape: A height and a width. If it is given, translations are fractions of it.
        fill_value: The value of pixels that come from outside the image. None repeats the edge.
        interp_type: "linear", which is the default, or "nn".
        max_translate_abs: The translation at the last bin in pixels, without `shape`. It is one
            number, or one for the height and one for the width. The default is 32.
        max_translate_rel: The same as a fraction of `shape`. The default is 1.
        seed: The seed of the choices, instead of the pipeline's.
        excluded: The names of augmentations to leave out.

    Examples:
        >>> import numpy as np
        >>> trivial_augment_wide(np.zeros((32, 32, 3), np.uint8)).shape
        (32, 32, 3)
    """
    with checking("trivial_augment"):
        suite = _suite(shape is not None, max_translate_abs, max_translate_rel)
        suite = _suites.without(suite, excluded)
    options = _suites.geometry(suite, shape, fill_value, interp_type)
    return apply_trivial_augment(suite, data, num_magnitude_bins, seed, **options)


def apply_trivial_augment(
    augmentations: Sequence[Augmentation],
    data: Data,
    num_magnitude_bins: int = 31,
    seed: int | None = None,
    **kwargs: Any,
) -> Data:
    """Apply one of the given `augmentations` to each sample.

    Each augmentation gets those of `kwargs` that its function names. The other arguments are those
    of `trivial_augment_wide`.
    """
    with checking("trivial_augment"):
        count = bin_count(num_magnitude_bins)
        choices = _rounds.Choices(augmentations, count, range(count), kwargs, seed)
    return choices.applied(data, choices.uniform, 1, 1)


def get_trivial_augment_wide_suite(
    use_shape: bool = False, max_translate_abs: Limit = None, max_translate_rel: Limit = None
) -> list[Augmentation]:
    """Return the 14 augmentations of the wide suite.

    With `use_shape`, the translations need the argument `shape`. See `trivial_augment_wide` for the
    limits.
    """
    with checking("get_trivial_augment_wide_suite"):
        return _suite(use_shape, max_translate_abs, max_translate_rel)


def _suite(use_shape: bool, pixels: Limit, fraction: Limit) -> list[Augmentation]:
    return [*_suites.translations(use_shape, pixels, fraction, 32, 1), *_WIDE_RANGES]
