"""The parts from which users make their own augmentations and policies."""

from ogive.fn.auto_aug._augmentation import Augmentation, augmentation
from ogive.fn.auto_aug._bins import signed_bin
from ogive.fn.auto_aug._policy import Policy
from ogive.fn.auto_aug._rounds import select

__all__ = ["Augmentation", "Policy", "augmentation", "select", "signed_bin"]
_Augmentation = Augmentation  # DALI exports the class under this name.
