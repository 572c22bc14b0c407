"""Random numbers for each sample."""

from ogive.fn._random import coin_flip, uniform

__all__ = ["coin_flip", "uniform"]
