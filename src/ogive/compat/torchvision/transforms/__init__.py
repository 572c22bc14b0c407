"""torchvision's transforms, with the arguments of `torchvision.transforms.v2`."""

import sys

from ogive.compat.torchvision._missing import missing_from
from ogive.compat.torchvision.transforms._affine import RandomAffine, RandomRotation
from ogive.compat.torchvision.transforms._blur import GaussianBlur
from ogive.compat.torchvision.transforms._color import (
    ColorJitter,
    Grayscale,
    RandomGrayscale,
    RandomSolarize,
)
from ogive.compat.torchvision.transforms._containers import (
    Compose,
    Lambda,
    RandomApply,
    RandomChoice,
)
from ogive.compat.torchvision.transforms._conversion import (
    Normalize,
    PILToTensor,
    ToDtype,
    ToImage,
    ToPILImage,
    ToTensor,
)
from ogive.compat.torchvision.transforms._cropping import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomVerticalFlip,
)
from ogive.compat.torchvision.transforms._erasing import RandomErasing
from ogive.compat.torchvision.transforms._interpolation import InterpolationMode
from ogive.compat.torchvision.transforms._mixing import CutMix, MixUp
from ogive.compat.torchvision.transforms._policies import (
    AutoAugment,
    AutoAugmentPolicy,
    RandAugment,
    TrivialAugmentWide,
)
from ogive.compat.torchvision.transforms._resizing import RandomResizedCrop, Resize

__all__ = [
    "AutoAugment",
    "AutoAugmentPolicy",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "CutMix",
    "GaussianBlur",
    "Grayscale",
    "InterpolationMode",
    "Lambda",
    "MixUp",
    "Normalize",
    "PILToTensor",
    "Pad",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "ToDtype",
    "ToImage",
    "ToPILImage",
    "ToTensor",
    "TrivialAugmentWide",
]

v2 = sys.modules[f"{__name__}.v2"] = sys.modules[__name__]
"""This same module, under the name that newer programs import."""

__getattr__ = missing_from(__name__)
