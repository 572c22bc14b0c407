"""AutoAugment, RandAugment and TrivialAugment: those of `ogive.fn.auto_aug`, on `DataNode`s."""

from ogive.compat.dali.auto_aug import _nodes as _nodes  # Importing it registers DataNode.
from ogive.compat.dali.auto_aug import (
    augmentations,
    auto_augment,
    core,
    rand_augment,
    trivial_augment,
)

__all__ = ["augmentations", "auto_augment", "core", "rand_augment", "trivial_augment"]
