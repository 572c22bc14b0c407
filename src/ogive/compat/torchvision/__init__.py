"""torchvision's transforms, run as ogive's fused operators. torchvision itself is not needed."""

from ogive.compat.torchvision import transforms, tv_tensors

__all__ = ["transforms", "tv_tensors"]
