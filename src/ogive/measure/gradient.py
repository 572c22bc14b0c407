"""Gradients: each order statistic's weight is shared among the values equal to it."""

import math
from dataclasses import replace

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.core.spans import Span
from ogive.kernels import finish
from ogive.measure.engine import measure
from ogive.measure.request import Request
from ogive.measure.ties import Ties
from ogive.runners.arrays import Arrays


def backward(
    source: Arrays, request: Request, result: Array, upstream: Array, outs: list[Array]
) -> None:
    """Fill `outs`, one for each array, given the quantiles and the gradient with respect to them.

    All are float64 if the source is, and otherwise float32.
    """
    shape, slices = (len(request.q), *source.result_shape), math.prod(source.shape)
    arrays = [Ties(_widened(span, source), request) for span in source.given]
    counts = np.array([source.size // max(slices, 1)])
    filtered = any(span.where is not None or span.nodata is not None for span in source.given)
    if filtered or request.nan_policy == "omit":
        counts = np.zeros((1, *shape[1:]), np.int64)
        for ties in arrays:
            ties.count(np.empty((0, *shape[1:])), counts)
    targets, shares = result.reshape(shape), upstream.reshape(shape)
    if request.nan_policy == "omit":
        shares = np.where(counts, shares, 0)

    if not request.method.picks:
        weights = finish.positions(request.method, counts.ravel(), request.q.copy())[1].T
        if weights.any():
            weights = weights.reshape(shape if counts.size > 1 else (-1,) + (1,) * len(shape[1:]))
            targets = _neighbours(source, request).reshape(2 * shape[0], *shape[1:])
            parts = [part.astype(shares.dtype) * shares for part in (1 - weights, weights)]
            shares = np.concatenate(parts)

    equal = np.zeros(targets.shape, np.int32 if source.size < 2**31 else np.int64)
    for ties in arrays:
        ties.count(targets, equal)
    shares = np.divide(shares, np.maximum(equal, 1, out=equal), dtype=shares.dtype)
    for ties, out in zip(arrays, outs, strict=True):
        ties.share_out(targets, shares, out)


def _neighbours(source: Arrays, request: Request) -> Array:
    """Return the order statistics below each quantile, and then those above."""
    places = 2 * np.searchsorted(request.ascending, request.q)
    paired = replace(
        request,
        q=np.tile(request.q, 2),
        scalar=False,
        ascending=np.repeat(request.ascending, 2),
        order=np.concatenate([places, places + 1]),
        method=request.method._replace(picks=True, paired=True),
    )
    return np.asarray(measure(source, paired).quantiles())


def _widened(span: Span, source: Arrays) -> Span:
    if source.dtype is not dtypes.FLOAT64 or span.dtype is dtypes.FLOAT64:
        return span
    values = dtypes.to_numpy(span.values, span.dtype).astype(np.float64)
    return span._replace(values=values, dtype=dtypes.FLOAT64)
