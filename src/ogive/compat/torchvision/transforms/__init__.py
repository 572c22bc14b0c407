"""torchvision's transforms, with the arguments of `torchvision.transforms.v2`."""

import sys

from ogive.compat.torchvision.transforms._blur import GaussianBlur
from ogive.compat.torchvision.transforms._color import (
    ColorJitter,
    Grayscale,
    RandomGrayscale,
    RandomSolarize,
)
from ogive.compat.torchvision.transforms._containers import Compose
from ogive.compat.torchvision.transforms._conversion import Normalize, ToTensor
from ogive.compat.torchvision.transforms._erasing import RandomErasing
from ogive.compat.torchvision.transforms._geometry import RandomHorizontalFlip, RandomResizedCrop
from ogive.compat.torchvision.transforms._interpolation import InterpolationMode

__all__ = [
    "ColorJitter",
    "Compose",
    "GaussianBlur",
    "Grayscale",
    "InterpolationMode",
    "Normalize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomSolarize",
    "ToTensor",
]

v2 = sys.modules[f"{__name__}.v2"] = sys.modules[__name__]
"""This same module, under the name that newer programs import."""
