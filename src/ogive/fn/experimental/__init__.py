"""The operators that DALI lists as experimental."""

from ogive.fn._warp import warp_perspective
from ogive.fn.experimental import inputs, readers

__all__ = ["inputs", "readers", "warp_perspective"]
