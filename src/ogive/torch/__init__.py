"""ogive for PyTorch programs."""

from ogive.torch._loader import Loader

__all__ = ["Loader"]
