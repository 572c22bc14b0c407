"""AutoAugment, RandAugment and TrivialAugment, which give each sample its own augmentations.

They take uint8 images (HWC) or videos (FHWC). Like operators, they run at once on an array or a
`Batch`, and add to a graph when given an operator's output.
"""

from ogive.fn.auto_aug import augmentations, auto_augment, core, rand_augment, trivial_augment

__all__ = ["augmentations", "auto_augment", "core", "rand_augment", "trivial_augment"]
