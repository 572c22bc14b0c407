"""The parts from which users make their own augmentations and policies."""

from collections.abc import Sequence as _Sequence
from typing import Any as _Any

from ogive.compat.dali import fn as _fn
from ogive.fn.auto_aug import core as _native
from ogive.fn.auto_aug.core import Augmentation, Policy, augmentation, select

__all__ = ["Augmentation", "Policy", "augmentation", "select", "signed_bin"]
_Augmentation = Augmentation


def signed_bin(
    magnitude_bin: _Any,
    random_sign: _Any = None,
    seed: int | None = None,
    shape: _Sequence[int] | None = None,
) -> _Any:
    """Pair a magnitude bin with a sign. See `ogive.fn.auto_aug.core.signed_bin`."""
    if random_sign is None and isinstance(magnitude_bin, int):
        random_sign = _fn.random.coin_flip(seed=seed, shape=shape)
    return _native.signed_bin(magnitude_bin, random_sign, seed, shape)
