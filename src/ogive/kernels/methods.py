"""NumPy's 13 quantile methods, as the few numbers that kernels need."""

from typing import NamedTuple

# Rules up to MIDPOINT start from the position (n - 1) * q, and the rest from n * q.
LINEAR, LOWER, HIGHER, NEAREST, MIDPOINT, PLOTTING, INVERTED, AVERAGED, CLOSEST = range(9)


class Method(NamedTuple):
    rule: int
    picks: bool = False
    """Whether the result is always an element of the data, and never interpolated."""
    alpha: float = 0.0
    beta: float = 0.0
    """Hyndman and Fan's constants, for the PLOTTING rule."""
    paired: bool = False
    """Whether each level is given twice, to return the two elements around it.

    Gradients need this.
    """


class Robust(NamedTuple):
    """Asks for the trimmed mean, or else for the median absolute deviation."""

    trims: bool
    proportion: float = 0.0
    """The share of the values that is cut from each end."""


METHODS = {
    "linear": Method(LINEAR),
    "lower": Method(LOWER, True),
    "higher": Method(HIGHER, True),
    "nearest": Method(NEAREST, True),
    "midpoint": Method(MIDPOINT),
    "inverted_cdf": Method(INVERTED, True),
    "averaged_inverted_cdf": Method(AVERAGED),
    "closest_observation": Method(CLOSEST, True),
    "interpolated_inverted_cdf": Method(PLOTTING, False, 0.0, 1.0),
    "hazen": Method(PLOTTING, False, 0.5, 0.5),
    "weibull": Method(PLOTTING, False, 0.0, 0.0),
    "median_unbiased": Method(PLOTTING, False, 1 / 3, 1 / 3),
    "normal_unbiased": Method(PLOTTING, False, 3 / 8, 3 / 8),
}
