"""torchvision's transforms, with the arguments of `torchvision.transforms.v2`."""

import sys

from ogive.compat.torchvision.transforms._containers import Compose
from ogive.compat.torchvision.transforms._conversion import Normalize, ToTensor
from ogive.compat.torchvision.transforms._geometry import RandomHorizontalFlip, RandomResizedCrop
from ogive.compat.torchvision.transforms._interpolation import InterpolationMode

__all__ = [
    "Compose",
    "InterpolationMode",
    "Normalize",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "ToTensor",
]

v2 = sys.modules[f"{__name__}.v2"] = sys.modules[__name__]
"""This same module, under the name that newer programs import."""
