"""ogive for PyTorch programs."""

from ogive.torch._compute import compute
from ogive.torch._loader import Loader
from ogive.torch._prune import prune
from ogive.torch._watch import watch

__all__ = ["Loader", "compute", "prune", "watch"]
