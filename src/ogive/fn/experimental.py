"""The operators that DALI lists as experimental."""

from ogive.fn._warp import warp_perspective

__all__ = ["warp_perspective"]
