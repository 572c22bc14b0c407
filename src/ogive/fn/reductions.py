"""Sums, extremes and moments within each sample."""

from ogive.fn._reductions import max, mean, mean_square, min, rms, std_dev, sum, variance

__all__ = ["max", "mean", "mean_square", "min", "rms", "std_dev", "sum", "variance"]
