"""Magnitude bins, and the signs that go with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from ogive.core import checks
from ogive.core.batch import Batch
from ogive.core.errors import ArgumentError
from ogive.fn import _arguments as read
from ogive.fn._arguments import PerSample
from ogive.fn._random import coin_flip
from ogive.fn.auto_aug import _calls
from ogive.fn.auto_aug._calls import checking

MOST_BINS = 10_000


def bin_count(value: Any) -> int:
    return checks.whole("num_magnitude_bins", value, 1, MOST_BINS)


def seed_of(value: Any) -> int | None:
    """Return a seed, or None for a negative one, which in DALI means that none is given."""
    seed = read.seed_of(value)
    return None if seed is None or seed < 0 else seed


@dataclass(frozen=True)
class SignedBin:
    """A magnitude bin, and 1 for each sample whose magnitude is negated."""

    bin: Any
    random_sign: Any

    def __getitem__(self, index: int) -> "SignedBin":
        if isinstance(self.bin, Integral):
            return SignedBin(self.bin, _element(self.random_sign, index))
        return SignedBin(_element(self.bin, index), _element(self.random_sign, index))


def _element(values: Any, index: int) -> Any:
    return Batch([x[index] for x in values]) if isinstance(values, Batch) else values[index]


def signed_bin(
    magnitude_bin: PerSample,
    random_sign: PerSample | None = None,
    seed: int | None = None,
    shape: Sequence[int] | None = None,
) -> SignedBin:
    """Pair a magnitude bin with a sign, so that several augmentations can share one draw.

    Args:
        magnitude_bin: The bin, or one for each sample.
        random_sign: 1 to negate the magnitude and 0 to keep it. By default it is drawn.
        seed: The seed of that draw.
        shape: How many signs to draw for each sample, if the bin is a constant. Indexing the result
            then gives one of them.

    Examples:
        >>> import numpy as np
        >>> from ogive.fn.auto_aug.augmentations import brightness
        >>> darkest = signed_bin(9, random_sign=1)
        >>> brightness(np.uint8([[[200]]]), magnitude_bin=darkest, num_magnitude_bins=10)
        array([[[20]]], dtype=uint8)
    """
    with checking("signed_bin"):
        seed, constant = seed_of(seed), isinstance(magnitude_bin, Integral)
        if shape is not None and not constant:
            raise ArgumentError(
                "shape needs a constant magnitude_bin, whose shape it would replace"
            )
    if random_sign is None:
        inputs, arguments = [] if constant else [magnitude_bin], {"seed": seed, "shape": shape}
        random_sign = _calls.call(magnitude_bin, coin_flip, inputs, arguments, True)
    return SignedBin(magnitude_bin, random_sign)
