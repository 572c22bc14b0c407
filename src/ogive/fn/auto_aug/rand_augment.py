"""RandAugment (Cubuk et al., https://arxiv.org/abs/1909.13719).

Each sample gets `n` augmentations in turn, chosen at random, all with the same magnitude bin.
"""

from collections.abc import Sequence
from typing import Any

from ogive.core import checks
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, PerSample
from ogive.fn.auto_aug import _rounds, _suites
from ogive.fn.auto_aug import augmentations as a
from ogive.fn.auto_aug._augmentation import Augmentation
from ogive.fn.auto_aug._bins import bin_count
from ogive.fn.auto_aug._calls import checking
from ogive.fn.auto_aug._suites import Limit

__all__ = [
    "apply_rand_augment",
    "get_rand_augment_non_monotonic_suite",
    "get_rand_augment_suite",
    "rand_augment",
]

_MOST_ROUNDS = 100
_GROWING_RANGES = (
    a.brightness,
    a.contrast,
    a.color,
    a.sharpness,
    a.posterize.augmentation((8, 4)),
    a.solarize,
)


def rand_augment(
    data: Data,
    n: int,
    m: int,
    num_magnitude_bins: int = 31,
    shape: PerSample | None = None,
    fill_value: int | None = 128,
    interp_type: str | None = None,
    max_translate_abs: Limit = None,
    max_translate_rel: Limit = None,
    seed: int | None = None,
    monotonic_mag: bool = True,
    excluded: Sequence[str] | None = None,
) -> Data:
    """Apply `n` augmentations of the usual suite to each sample.

    Args:
        data: uint8 images (HWC) or videos (FHWC).
        n: The number of augmentations for each sample. The same one may be drawn twice.
        m: The magnitude bin, from 0 to `num_magnitude_bins - 1`.
        num_magnitude_bins: The number of magnitudes into which each range is divided.
        shape: A height and a width. If it is given, translations are fractions of it.
        fill_value: The value of pixels that come from outside the image. None repeats the edge.
        interp_type: "linear", which is the default, or "nn".
        max_translate_abs: The translation at the last bin in pixels, without `shape`. It is one
            number, or one for the height and one for the width. The default is 100.
        max_translate_rel: The same as a fraction of `shape`. The default is 100 / 224.
        seed: The seed of the choices, instead of the pipeline's.
        monotonic_mag: Whether a higher bin always means a stronger change. False selects
            `get_rand_augment_non_monotonic_suite`.
        excluded: The names of augmentations to leave out.

    Examples:
        >>> import numpy as np
        >>> rand_augment(np.zeros((32, 32, 3), np.uint8), n=2, m=9).shape
        (32, 32, 3)
    """
    with checking("rand_augment"):
        growing = read.switch("monotonic_mag", monotonic_mag)
        ranges = _GROWING_RANGES if growing else _suites.ORIGINAL_RANGES
        suite = _suite(ranges, shape is not None, max_translate_abs, max_translate_rel)
        suite = _suites.without(suite, excluded)
    options = _suites.geometry(suite, shape, fill_value, interp_type)
    return apply_rand_augment(suite, data, n, m, num_magnitude_bins, seed, **options)


def apply_rand_augment(
    augmentations: Sequence[Augmentation],
    data: Data,
    n: int,
    m: int,
    num_magnitude_bins: int = 31,
    seed: int | None = None,
    **kwargs: Any,
) -> Data:
    """Apply `n` of the given `augmentations` to each sample.

    Each augmentation gets those of `kwargs` that its function names. The other arguments are those
    of `rand_augment`.
    """
    with checking("rand_augment"):
        rounds, count = checks.whole("n", n, 0, _MOST_ROUNDS), bin_count(num_magnitude_bins)
        first = checks.whole("m", m, 0, count - 1)
        choices = _rounds.Choices(augmentations, count, range(first, first + 1), kwargs, seed)
    return choices.applied(data, choices.uniform, rounds, rounds)


def get_rand_augment_suite(
    use_shape: bool = False, max_translate_abs: Limit = None, max_translate_rel: Limit = None
) -> list[Augmentation]:
    """Return RandAugment's 14 augmentations, each of which grows stronger with its bin.

    With `use_shape`, the translations need the argument `shape`. See `rand_augment` for the limits.
    """
    with checking("get_rand_augment_suite"):
        return _suite(_GROWING_RANGES, use_shape, max_translate_abs, max_translate_rel)


def get_rand_augment_non_monotonic_suite(
    use_shape: bool = False, max_translate_abs: Limit = None, max_translate_rel: Limit = None
) -> list[Augmentation]:
    """Return the augmentations of `get_rand_augment_suite`, with AutoAugment's ranges.

    Posterize and solarize then weaken as the bin grows, and brightness, contrast, color and
    sharpness are weakest at the middle bin.
    """
    with checking("get_rand_augment_non_monotonic_suite"):
        return _suite(_suites.ORIGINAL_RANGES, use_shape, max_translate_abs, max_translate_rel)


def _suite(
    colours: Sequence[Augmentation], use_shape: bool, pixels: Limit, fraction: Limit
) -> list[Augmentation]:
    moves = _suites.translations(use_shape, pixels, fraction, 100, 100 / 224)
    return [
        *moves,
        a.shear_x,
        a.shear_y,
        a.rotate,
        *colours,
        a.equalize,
        a.auto_contrast,
        a.identity,
    ]
