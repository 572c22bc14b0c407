"""The import of torch, on which this package depends."""

from ogive.core.errors import missing_extra

try:
    import torch
except ImportError as error:
    raise missing_extra("ogive.compat.torchvision needs torch", "torch") from error

__all__ = ["torch"]
