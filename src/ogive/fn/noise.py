"""Random noise that is added to data."""

from ogive.fn._noise import gaussian, salt_and_pepper, shot

__all__ = ["gaussian", "salt_and_pepper", "shot"]
