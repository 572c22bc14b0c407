"""torchvision's transforms, run as ogive's fused operators. torchvision itself is not needed."""

from ogive.compat.torchvision import datasets, transforms, tv_tensors
from ogive.compat.torchvision._loader import DataLoader
from ogive.compat.torchvision._missing import missing_from

__all__ = ["DataLoader", "datasets", "transforms", "tv_tensors"]
__getattr__ = missing_from(__name__)
