"""torchvision's transforms, run as ogive's fused operators. torchvision itself is not needed."""

from ogive.compat.torchvision import datasets, transforms, tv_tensors
from ogive.compat.torchvision._loader import DataLoader

__all__ = ["DataLoader", "datasets", "transforms", "tv_tensors"]
