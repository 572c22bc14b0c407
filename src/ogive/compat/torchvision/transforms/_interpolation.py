"""`InterpolationMode`."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

from ogive.core.errors import ArgumentError


class InterpolationMode(Enum):
    """How values between pixels are found. BOX and HAMMING are refused by the transforms."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


_PILLOW_NUMBERS = dict(enumerate(["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"]))


def interpolation_of(value: Any, allowed: Sequence[str]) -> InterpolationMode:
    """Return the mode for a member, its value or Pillow's number, if its value is `allowed`."""
    name = getattr(value, "value", value)
    name = _PILLOW_NUMBERS.get(name) if isinstance(name, int) else name
    if name not in allowed:
        names = ", ".join(InterpolationMode(each).name for each in allowed)
        raise ArgumentError(f"interpolation {value} is not supported; give one of {names}")
    return InterpolationMode(name)
