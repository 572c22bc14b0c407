"""Random numbers for each sample."""

from ogive.fn._distributions import beta, choice, normal
from ogive.fn._random import coin_flip, uniform

__all__ = ["beta", "choice", "coin_flip", "normal", "uniform"]
