"""The `random.coin_flip` and `random.uniform` operators."""

from typing import Any

import numpy as np

from ogive.core.dtypes import FLOAT32, FLOAT64, INT32, INT64, Array, named
from ogive.core.errors import ArgumentError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, PerSample
from ogive.fn._operands import operand
from ogive.graph import pointwise
from ogive.graph.draws import drawn
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import check_growth, current, refuse
from ogive.kernels.stages.draws import Distribution
from ogive.kernels.stages.terms import Table

MOST_AXES = 32
"""The most axes that a sample of draws may have."""


def shapes_to_draw(like: Any, shape: Any) -> Array:
    """Return the shape of each sample of a random operator, from its input or its `shape`."""
    if like is not None:
        read.at_most_one(**{"an input": like, "shape": shape})
        return (like if isinstance(like, Lazy) else operand(like)).shapes
    if shape is None:
        return np.zeros((current().size, 0), np.int64)
    return np.zeros((current().size, 1), np.int64) + _shape(shape)


@read.memoized
def _shape(shape: Any) -> Array:
    given = read.even_rows("shape", shape)
    refuse(
        (given < 0) | (given % 1 != 0) | (given.shape[1] > MOST_AXES),
        lambda i: f"shape {read.shown(given[i])} must be whole sizes, and {MOST_AXES} at most",
    )
    check_growth(given := read.single("shape", given).astype(np.int64))
    return given


def uniform_between(low: Any, span: Any, top: Any) -> Distribution:
    """Return the distribution of `min(low + span * u, top)`, where u is uniform on [0, 1)."""
    return Distribution("uniform", [np.array(x, np.float64, ndmin=1) for x in (low, span, top)])


@read.memoized
@read.ignore_float_errors
def _range(ends: Any, dtype: str) -> Distribution:
    """Return the uniform distribution whose draws, as `dtype`, stay below the upper end."""
    low, high = read.rows("range", ends, [2]).astype(np.float64).T
    refuse(high < low, lambda i: f"range ({low[i]:g}, {high[i]:g}) must have its least first")
    refuse(np.isinf(high - low), lambda i: f"range ({low[i]:g}, {high[i]:g}) is too wide")
    top, wanted = high, named(dtype)
    if wanted.kind == "f":
        below = np.nextafter(pointwise.saturated(high, wanted), wanted.numpy.type(-np.inf))
        top = np.maximum(below, low)
    return uniform_between(low, high - low, top)


@operator("random.coin_flip", unread=0)
def coin_flip(
    like: Data = None,
    /,
    *,
    probability: PerSample = 0.5,
    shape: PerSample | None = None,
    dtype: DTypeLike = "int32",
    seed: int | None = None,
) -> Data:
    """Draw 1 with a given probability, and otherwise 0.

    Args:
        like: An input whose shape each sample takes.
        probability: The probability of a 1.
        shape: The shape of a sample, instead of `like`. The default is a scalar.
        dtype: The output's dtype.
        seed: The operator's own seed, as for `uniform`.

    Examples:
        >>> coin_flip(probability=1, shape=[3])
        array([1, 1, 1], dtype=int32)
    """
    coin = Distribution("coin", [read.reals("probability", probability)])
    wanted, seed = read.dtype_of(dtype) or INT32, read.seed_of(seed)
    return drawn(shapes_to_draw(like, shape), wanted, coin, seed)


@operator("random.uniform", unread=0)
def uniform(
    like: Data = None,
    /,
    *,
    range: PerSample = (-1, 1),
    values: PerSample | None = None,
    shape: PerSample | None = None,
    dtype: DTypeLike = "float32",
    seed: int | None = None,
) -> Data:
    """Draw uniformly from a range, or from a list of values.

    In a pipeline, a draw depends only on the seed, the operator, the epoch and the sample.

    Args:
        like: An input whose shape each sample takes.
        range: The lower bound, which is included, and the upper bound, which is not. An integer
            `dtype` rounds the draws, so both bounds occur, with half the weight of other values.
        values: Equally likely values to choose from, instead of `range`.
        shape: The shape of a sample, instead of `like`. The default is a scalar.
        dtype: The output's dtype.
        seed: The operator's own seed, instead of the pipeline's. Operators with the same seed make
            the same draws.

    Examples:
        >>> uniform(values=[7], shape=[2], dtype=int)
        array([7, 7])
    """
    wanted, seed = read.dtype_of(dtype) or FLOAT32, read.seed_of(seed)
    if values is None:
        between = _range(range, wanted.name)
        return drawn(shapes_to_draw(like, shape), wanted, between, seed)
    choices, counts = read.ragged_rows("values", values, finite=False)
    if not counts.all():
        raise ArgumentError("values is empty; give at least one")
    first = np.arange(len(counts)) * choices.shape[1]
    places = drawn(
        shapes_to_draw(like, shape), FLOAT64, uniform_between(0, counts, counts - 1), seed
    )
    index = pointwise.cast(pointwise.apply("floor", places.term), INT64)
    index = pointwise.apply("add", index, pointwise.scalar(first, INT64))
    table = Table(wanted, pointwise.saturated(choices.ravel(), wanted))
    return places._replace(term=pointwise.apply("lookup", index, table))
