"""`RandAugment`, `TrivialAugmentWide` and `AutoAugment`."""

from collections.abc import Mapping
from enum import Enum
from functools import cache, lru_cache
from typing import Any, ClassVar

import numpy as np

from ogive.compat.torchvision._torch import torch
from ogive.compat.torchvision.transforms._augmentations import AUGMENTATIONS, Setting
from ogive.compat.torchvision.transforms._base import Transform
from ogive.compat.torchvision.transforms._fill import checked_fill, fill_for, for_kind
from ogive.compat.torchvision.transforms._interpolation import InterpolationMode, interpolation_of
from ogive.compat.torchvision.transforms._items import Item, check_colors
from ogive.compat.torchvision.transforms._warping import check_interpolation
from ogive.core import checks, hashing
from ogive.core.dtypes import UINT8, Array
from ogive.core.errors import ArgumentError, ArgumentTypeError, DataError, DTypeError, named
from ogive.fn.auto_aug import _published
from ogive.fn.auto_aug._families import Effects, apply_chosen
from ogive.graph import views
from ogive.graph.lazy import Lazy
from ogive.graph.run import refuse

_MOST_BINS = 1 << 12
_MOST_OPS = 1 << 10


def _limits(shear: float, turn: float, change: float, bits: int, **moves: float) -> dict[str, Any]:
    """Return the strongest magnitude of each augmentation. Posterize's is the bits to drop."""
    return (
        {"identity": 0, "shear_x": shear, "shear_y": shear, **moves, "rotate": turn}
        | dict.fromkeys(["brightness", "color", "contrast", "sharpness"], change)
        | {"posterize": bits, "solarize": 1, "auto_contrast": 0, "equalize": 0}
    )


_NARROW = _limits(0.3, 30, 0.9, 4, translate_x=150 / 331, translate_y=150 / 331)
_WIDE = _limits(0.99, 135, 0.99, 6, shift_x=32, shift_y=32)


def _magnitudes(name: str, limit: float, bins: int) -> Array:
    """Return the magnitude of each bin, and then that of each bin with the other sign."""
    if name == "posterize":
        return np.tile(8 - np.arange(bins, dtype=np.float32) / ((bins - 1) / limit), 2)
    if name.startswith("translate"):
        return np.outer([1, -1], np.linspace(0, limit, bins)).ravel()
    # The last bit of torch's float32 decides which values a threshold or a truncation takes.
    ends = (limit, 0) if name == "solarize" else (0, limit)
    steps = torch.linspace(*ends, bins, dtype=torch.float32, device="cpu").numpy()
    return np.outer([1.0, 1.0 if name == "solarize" else -1.0], steps).ravel()


@lru_cache(64)
def _effects(limits: tuple[tuple[str, float], ...], bins: int, setting: Setting) -> Effects:
    return Effects(
        [AUGMENTATIONS[name](_magnitudes(name, limit, bins), setting) for name, limit in limits]
    )


class _Policy(Transform):
    """A transform that gives each image a few augmentations in turn."""

    _random = True
    _limits: ClassVar[Mapping[str, float]]
    num_magnitude_bins: int

    def __init__(self, num_magnitude_bins: int, interpolation: Any, fill: Any) -> None:
        super().__init__()
        with named(type(self).__name__):
            bins = checks.whole("num_magnitude_bins", num_magnitude_bins, 2, _MOST_BINS)
            self.interpolation = interpolation_of(interpolation, ("nearest", "bilinear", "bicubic"))
            self.num_magnitude_bins, self.fill = bins, checked_fill(fill)

    def _forward(self, items: list[Item]) -> list[Item]:
        for item in items:
            if (kind := item.role.kind) == "palette":
                raise ArgumentTypeError('the image has a palette; give its convert("RGB")')
            if kind != "image":
                raise ArgumentTypeError(f"it cannot move {kind}; give it only the image")
            check_colors(item)
        return super()._forward(items)

    def _choices(self, augmentations: Array, draws: Array, bins: Array | int) -> Array:
        """Return the rows of `_effects` for augmentations by number. `draws` decide the signs."""
        return np.asarray((2 * augmentations + (draws < 0.5)) * self.num_magnitude_bins + bins)

    def _image(self, x: Lazy, parameters: Array) -> Lazy:
        """Apply the choices in `parameters`, which has a column for each round."""
        layout, setting = x.layout, self._setting(x)
        effects = _effects(tuple(self._limits.items()), self.num_magnitude_bins, setting)
        x = _arranged(x, layout.replace("C", "") + "C")
        for choices in parameters.T:
            x = apply_chosen(x, effects, choices)
        return _arranged(x, layout)

    def _setting(self, x: Lazy) -> Setting:
        if x.dtype is not UINT8:
            raise DTypeError(
                f"the image is {x.dtype}, but must be uint8; put this before ToTensor or ToDtype"
            )
        channels = x.shapes[:, x.layout.index("C")]
        refuse(
            (channels != 1) & (channels != 3),
            lambda i: f"shape {x.shape(i)} has {channels[i]} channels; give RGB or grey images",
            DataError,
        )
        check_interpolation(self.interpolation, x.layout == "HWC")
        unset = for_kind("fill", self.fill, "image", x.layout) is None
        fill = None if unset else tuple(fill_for(self.fill, x)[0].tolist())
        return Setting(x.layout == "HWC", int(channels.max(initial=1)), self.interpolation, fill)


def _arranged(x: Lazy, layout: str) -> Lazy:
    order = [x.layout.index(letter) for letter in layout]
    return x if layout == x.layout else views.transposed(x, order, layout)


class RandAugment(_Policy):
    """Apply a few of 14 augmentations to a uint8 image, all at one magnitude with random signs.

    Args:
        num_ops: How many augmentations are drawn, with replacement.
        magnitude: The bin of their strength, from 0.
        num_magnitude_bins: The number of strengths, evenly spaced from none to the greatest.
        interpolation: NEAREST or BILINEAR, or for PIL images also BICUBIC.
        fill: The value of the corners that a warp uncovers, for all channels or for each.

    Examples:
        >>> tuple(RandAugment()(torch.zeros(3, 32, 32, dtype=torch.uint8)).shape)
        (3, 32, 32)
    """

    _limits = _NARROW

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Any = InterpolationMode.NEAREST,
        fill: Any = None,
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)
        with named("RandAugment"):
            self.num_ops = checks.whole("num_ops", num_ops, 0, _MOST_OPS)
            self.magnitude = checks.whole("magnitude", magnitude, 0, self.num_magnitude_bins - 1)

    def _parameters_for(self, sizes: Array, keys: Array) -> Array:
        # A schedule may have changed the magnitude since it was checked.
        magnitude = checks.whole("magnitude", self.magnitude, 0, self.num_magnitude_bins - 1)
        draws = hashing.uniform(keys, 2 * self.num_ops)
        augmentations = (draws[:, ::2] * len(self._limits)).astype(np.int64)
        return self._choices(augmentations, draws[:, 1::2], magnitude)


class TrivialAugmentWide(_Policy):
    """Apply one of 14 augmentations to a uint8 image, with a random strength from a wide range.

    Args:
        num_magnitude_bins: The number of strengths, evenly spaced from none to the greatest.
        interpolation: As for `RandAugment`.
        fill: As for `RandAugment`.

    Examples:
        >>> TrivialAugmentWide()(np.zeros((32, 32, 3), np.uint8)).shape
        (32, 32, 3)
    """

    _limits = _WIDE

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Any = InterpolationMode.NEAREST,
        fill: Any = None,
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)

    def _parameters_for(self, sizes: Array, keys: Array) -> Array:
        draws = hashing.uniform(keys, 3)
        picks = (draws[:, :2] * [len(self._limits), self.num_magnitude_bins]).astype(np.int64)
        return self._choices(picks[:, :1], draws[:, 2:], picks[:, 1:])


class AutoAugmentPolicy(Enum):
    """The datasets for which `AutoAugment` has a policy."""

    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


class AutoAugment(_Policy):
    """Apply to a uint8 image one of a policy's 25 pairs of augmentations, each with a probability.

    Args:
        policy: The dataset on which the pairs were learned.
        interpolation: As for `RandAugment`.
        fill: As for `RandAugment`.

    Examples:
        >>> AutoAugment(AutoAugmentPolicy.CIFAR10)(np.zeros((32, 32, 3), np.uint8)).shape
        (32, 32, 3)
    """

    _limits = _NARROW | {"invert": 0}

    def __init__(
        self,
        policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET,
        interpolation: Any = InterpolationMode.NEAREST,
        fill: Any = None,
    ) -> None:
        super().__init__(10, interpolation, fill)
        try:
            self.policy = AutoAugmentPolicy(getattr(policy, "value", policy))
        except ValueError:
            names = ", ".join(map(str, AutoAugmentPolicy))
            raise ArgumentError(f"AutoAugment: policy must be {names}; not {policy!r}") from None

    def _parameters_for(self, sizes: Array, keys: Array) -> Array:
        pairs, draws = _pairs(self.policy), hashing.uniform(keys, 5)
        steps = pairs[(draws[:, 0] * len(pairs)).astype(np.int64)]
        augmentations = steps["augmentation"] * (draws[:, 1:3] < steps["p"])
        return self._choices(augmentations, draws[:, 3:], steps["bin"])


@cache
def _pairs(policy: AutoAugmentPolicy) -> Array:
    """Return a policy's steps, two to a row. Augmentation 0, the identity, fills a short row."""
    texts = _published.REDUCED_IMAGE_NET, _published.REDUCED_CIFAR10, _published.SVHN
    pairs, names = texts[list(AutoAugmentPolicy).index(policy)].split(";"), [*AutoAugment._limits]
    steps = np.zeros((len(pairs), 2), [("augmentation", int), ("p", float), ("bin", int)])
    for row, pair in zip(steps, pairs, strict=True):
        for i, (name, p, *magnitude) in enumerate(map(str.split, pair.split(","))):
            row[i] = names.index(name), float(p), int(*magnitude)
    return steps
